description: x + y, with broadcasting
reference: harness.ops.arithmetic:add
inputs:
  x: {shape: [batch, features, positions]}
  y: {shape: [batch, features, positions]}
