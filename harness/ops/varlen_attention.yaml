description: Attention within each of the sequences that cu_seqlens marks in a packed batch
reference: harness.ops.attention:varlen_attention
inputs:
  q: {shape: [tokens, heads, head_dim]}
  k: {shape: [tokens, kv_heads, head_dim]}
  v: {shape: [tokens, kv_heads, head_dim]}
  cu_seqlens: {shape: [seqs + 1], init: offsets, total: tokens, max_length: max_seqlen}
params: {causal: false, max_seqlen: $tokens}
dims:
  heads: {min: 1, multiple_of: kv_heads}
  kv_heads: {min: 1}
  head_dim: {min: 1, max: 256}
  seqs: {min: 1}
