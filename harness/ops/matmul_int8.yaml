description: An int8 approximation of a @ b, judged against the exact product, so it needs tolerances
reference: harness.ops.products:matmul
inputs:
  a: {shape: [m, k]}
  b: {shape: [k, n], init: xavier}
dims:
  k: {min: 1}
