name: faulty_cross_entropy
op: cross_entropy
kernel: harness_kernels.faults.cross_entropy:cross_entropy
params:
  variant:
    - ignores_upstream
    - counts_ignored_rows
    - overwrites_logits
    - skips_ignored_rows
    - reads_ignored_label
    - narrow_log_sum
  ignored_fraction: 0.25
shapes:
  - {rows: 16, vocab: 256}
dtypes: [float32, float16, bfloat16]
exclude:  # sound in these dtypes
  - {variant: narrow_log_sum, dtype: float32}
