op: quantize_rows
kernel: harness_kernels.cuda.quantize:quantize_rows
setup: quantize_rows.py:zero_a_row_and_a_column
params: {by_column: [false, true]}
shapes:
  - {batch: 2, rows: 9, columns: 300}
  - {batch: 8, rows: 512, columns: 4096, requires: cuda}
dtypes: [float16]
tolerances: [{atol: 0, rtol: 0}]
