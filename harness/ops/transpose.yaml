description: Swaps the last two axes
reference: harness.ops.movement:transpose
inputs:
  x: {shape: [batch, n, m]}
