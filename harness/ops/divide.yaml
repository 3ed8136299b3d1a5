description: x / y, with broadcasting
reference: harness.ops.arithmetic:divide
inputs:
  x: {shape: [batch, features, positions]}
  y: {shape: [batch, features, positions], init: uniform, low: 0.5, high: 2}
