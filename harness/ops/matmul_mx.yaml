description: a @ b.T of MXFP8 or MXFP4 matrices, each with an e8m0 scale for each 32 along k
reference: harness.ops.block_scaled:matmul
inputs:
  a: {shape: [m, k // 2 if code_dtype == float4_e2m1fn_x2 else k], dtype: code_dtype, std: 3}
  b: {shape: [n, k // 2 if code_dtype == float4_e2m1fn_x2 else k], dtype: code_dtype, std: 3}
  a_scales: {shape: [m, k // 32], dtype: float8_e8m0fnu, init: log_uniform, low: 0.03, high: 2}
  b_scales: {shape: [n, k // 32], dtype: float8_e8m0fnu, init: log_uniform, low: 0.03, high: 2}
params: {code_dtype: float8_e4m3fn}
backward: false
dims:
  k: {multiple_of: 32, min: 32}
