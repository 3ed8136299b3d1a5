name: sound_attention
op: attention
kernel: harness_kernels.faults.attention:attention
dims:  # keeps probes affordable in the interpreter
  batch: {max: 4}
  heads: {max: 8}
  kv_heads: {max: 8}
  seq: {max: 257}
params:
  variant: [plain, fast_exponential, wide_probabilities, larger_tiles]
  causal: [false, true]
shapes:
  - {batch: 1, heads: 2, kv_heads: 1, seq: 48, head_dim: 16}
dtypes: [float32, float16, bfloat16]
