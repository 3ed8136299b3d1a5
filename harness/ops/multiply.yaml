description: x * y, with broadcasting
reference: harness.ops.arithmetic:multiply
inputs:
  x: {shape: [batch, features, positions]}
  y: {shape: [batch, features, positions]}
