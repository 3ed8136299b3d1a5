description: Zeroes each element with probability p, and divides the rest by 1 - p
reference: harness.ops.arithmetic:dropout
random: true
inputs:
  x: {shape: [rows, hidden]}
params: {p: 0.1}
