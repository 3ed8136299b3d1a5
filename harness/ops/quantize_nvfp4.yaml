description: fp4 codes, and an e4m3 scale for each 16 along a row, of x / tensor_scale, compared by their values
reference: harness.ops.block_scaled:quantize_nvfp4
inputs:
  x: {shape: [rows, hidden]}
  tensor_scale: {shape: [], dtype: float32, init: uniform, low: 0.002, high: 0.02}
params: {min_scale: 0.0}
outputs:
  codes: {dtype: float4_e2m1fn_x2, scaled_by: scales}
  scales: {dtype: float8_e4m3fn, compare: false}
backward: false
dims:
  hidden: {multiple_of: 16, min: 16}
