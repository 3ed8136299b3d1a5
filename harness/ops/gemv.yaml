description: A matrix times a vector for each batch entry
reference: harness.ops.gemv:gemv
inputs:
  matrix: {shape: [batch, n_out, n_in]}
  x: {shape: [batch, n_in]}
