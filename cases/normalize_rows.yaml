# A bare kernel: no Python wrapper, and an op from outside the catalogue.
op: normalize_rows
kernel:
  cuda: normalize_rows.cu:normalize_rows
  template: [$dtype]
  grid: [rows]
  block: [128]
args: [$x, $out, $hidden, $radius]
reference: normalize_rows.py:normalize_rows
inputs:
  x: {shape: [rows, hidden]}
outputs:
  out: {shape: [rows, hidden]}
params: {radius: 2.5}
shapes:
  - {rows: 5, hidden: [33, 1000]}
  - {rows: 4096, hidden: 4096, requires: cuda}
dtypes: [float32, float16, bfloat16]
backward: false
