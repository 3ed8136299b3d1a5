description: Rotary position embedding that pairs each head's first half with its second
reference: harness.ops.transformer:rope
setup: harness.ops.transformer:rope_tables
inputs:
  x: {shape: [batch, heads, seq, head_dim]}
  cos: {shape: [seq, head_dim], requires_grad: false}
  sin: {shape: [seq, head_dim], requires_grad: false}
params: {base: 10000, condense_ratio: 1}
dims:
  head_dim: {multiple_of: 2, min: 2}
