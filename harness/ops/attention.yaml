description: Scaled dot-product attention, optionally causal; kv_heads below heads groups the queries
reference: harness.ops.transformer:attention
inputs:
  q: {shape: [batch, heads, seq, head_dim]}
  k: {shape: [batch, kv_heads, seq, head_dim]}
  v: {shape: [batch, kv_heads, seq, head_dim]}
params: {causal: false}
dims:
  heads: {min: 1}
  kv_heads: {min: 1}
  head_dim: {min: 1, max: 256}
