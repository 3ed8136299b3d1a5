name: faulty_rope
op: rope
kernel: harness_kernels.faults.rope:rope
params:
  variant: [interleaved_pairs, backward_not_inverted, in_place, dense_input, half_of_block]
shapes:
  - {batch: 2, heads: 2, seq: 16, head_dim: 32}
dtypes: [float32, float16, bfloat16]
