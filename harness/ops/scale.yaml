description: x times a number
reference: harness.ops.arithmetic:scale
inputs:
  x: {shape: [batch, features, positions]}
params: {factor: 0.3}
