description: (x - y) / z, with broadcasting
reference: harness.ops.arithmetic:subtract_divide
inputs:
  x: {shape: [batch, features, positions]}
  y: {shape: [batch, features, positions]}
  z: {shape: [batch, features, positions], init: uniform, low: 0.5, high: 2}
