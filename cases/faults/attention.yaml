name: faulty_attention
op: attention
kernel: harness_kernels.faults.attention:attention
dims:  # keeps probes affordable in the interpreter
  batch: {max: 4}
  heads: {max: 8}
  kv_heads: {max: 8}
  seq: {max: 257}
params:
  variant:
    - no_rescale
    - interleaved_groups
    - unscaled_key_grad
    - attends_to_padding
    - first_batch_keys
    - narrow_scores
shapes:
  - {batch: 1, heads: 4, kv_heads: 2, seq: 64, head_dim: 16}
  - {batch: 1, heads: 4, kv_heads: 2, seq: 64, head_dim: 16, causal: true, variant: sees_next_token}
dtypes: [float32, float16, bfloat16]
exclude:  # sound in these dtypes
  - {variant: narrow_scores, dtype: float32}
