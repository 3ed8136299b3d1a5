name: sound_rope
op: rope
kernel: harness_kernels.faults.rope:rope
params:
  variant: [plain, narrow_products, fused_multiply_add]
shapes:
  - {batch: 2, heads: 2, seq: 11, head_dim: 24}
dtypes: [float32, float16, bfloat16]
