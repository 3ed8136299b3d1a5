description: alpha * a @ b.T of NVFP4 matrices, each with an e4m3 scale for each 16 along k
reference: harness.ops.block_scaled:matmul
inputs:
  a: {shape: [m, k // 2], dtype: float4_e2m1fn_x2, std: 3}
  b: {shape: [n, k // 2], dtype: float4_e2m1fn_x2, std: 3}
  a_scales: {shape: [m, k // 16], dtype: float8_e4m3fn, init: log_uniform, low: 8, high: 448}
  b_scales: {shape: [n, k // 16], dtype: float8_e4m3fn, init: log_uniform, low: 8, high: 448}
  alpha: {shape: [], dtype: float32, init: log_uniform, low: 1.0e-6, high: 1.0e-4}
backward: false
dims:
  k: {multiple_of: 16, min: 16}
