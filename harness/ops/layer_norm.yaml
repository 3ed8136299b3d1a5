description: Layer norm over the last axis, or over the one that a param `dim` names
reference: harness.ops.layer_norm:layer_norm
inputs:
  x: {shape: [rows, hidden]}
  weight: {shape: [hidden], mean: 1, std: 0.1}
  bias: {shape: [hidden], std: 0.1}
params: {eps: 1.0e-5}
dims:
  hidden: {min: 1}
