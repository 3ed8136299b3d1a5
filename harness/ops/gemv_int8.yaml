description: One matrix times a batch of vectors, each row of both quantised to int8
reference: harness.ops.gemv:gemv_int8
inputs:
  matrix: {shape: [n_out, n_in]}
  x: {shape: [batch, n_in]}
dims:
  n_in: {min: 1}
backward: false
