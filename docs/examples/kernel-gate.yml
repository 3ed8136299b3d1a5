# Copy to .github/workflows/, and set HARNESS_SOURCE, CASES and BASELINE.
# With no GPU the kernels run on the CPU. On a GPU runner, add --device cuda and name that GPU's baseline.
name: Kernel numerics

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # A git URL, or a path in your repository. kernel-harness is not on PyPI.
  HARNESS_SOURCE: git+https://example.com/your-copy/kernel-harness.git
  CASES: cases
  BASELINE: baselines/cpu.csv

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        run: pip install "$HARNESS_SOURCE"
      - name: Run the cases against the baseline
        run: harness run "$CASES" --baseline "$BASELINE" --out reports/ci
      - name: Keep the reports
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: kernel-reports
          path: reports/ci
