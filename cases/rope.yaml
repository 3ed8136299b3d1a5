# The published check only prints sums, so there is no tolerance to carry over.
op: rope
kernel: harness_kernels.triton.rope:rope
inputs:
  x: {init: uniform, layout: {order: [0, 2, 1, 3]}}  # in memory (batch, seq, heads, head_dim)
shapes:
  - {batch: 2, heads: 3, seq: 19, head_dim: 16}
  - {batch: 1, heads: 2, seq: 40, head_dim: 80, condense_ratio: 4}
  - {batch: 2, heads: 128, seq: 4096, head_dim: 16, requires: cuda}
dtypes: [float32, float16, bfloat16]
deterministic: true
