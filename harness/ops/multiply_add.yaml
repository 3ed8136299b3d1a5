description: x * y + z, with broadcasting
reference: harness.ops.arithmetic:multiply_add
inputs:
  x: {shape: [batch, features, positions]}
  y: {shape: [batch, features, positions]}
  z: {shape: [batch, features, positions]}
