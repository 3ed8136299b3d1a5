description: As matmul_int8, but columns of a that reach the threshold (0 is off) stay in 16 bits
reference: harness.ops.products:matmul
inputs:
  a: {shape: [m, k]}
  b: {shape: [k, n], init: xavier}
params: {threshold: 6.0}
dims:
  k: {min: 1}
