description: The matrix product a @ b
reference: harness.ops.products:matmul
inputs:
  a: {shape: [m, k]}
  b: {shape: [k, n]}
