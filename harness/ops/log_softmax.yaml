description: The logarithm of softmax over the last axis
reference: harness.ops.losses:log_softmax
inputs:
  x: {shape: [rows, hidden]}
dims:
  hidden: {min: 1}
