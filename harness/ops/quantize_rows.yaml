description: int8 codes, and a float16 scale of absmax / 127 for each row or column
reference: harness.ops.gemv:quantize_rows
inputs:
  x: {shape: [batch, rows, columns]}
params: {by_column: false}
outputs: [codes, scales]
dims:
  rows: {min: 1}
  columns: {min: 1}
backward: false
