# Layer norm over the last axis. For another axis, give `x` its shape and set the param `dim`.
reference: harness.ops.layer_norm:layer_norm
inputs:
  x: {shape: [rows, hidden]}
  weight: {shape: [hidden], mean: 1, std: 0.1}
  bias: {shape: [hidden], std: 0.1}
params: {eps: 1.0e-5}
dims:
  hidden: {min: 1}
