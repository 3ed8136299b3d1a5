description: Each run of group_sizes rows times its own matrix
reference: harness.ops.experts:grouped_matmul
inputs:
  x: {shape: [tokens, k]}
  weight: {shape: [groups, k, n]}
  group_sizes: {shape: [groups], init: lengths, total: tokens}
dims:
  groups: {min: 1}
