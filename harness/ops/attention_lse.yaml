description: Attention, and the natural log-sum-exp of each query's scores in float32
reference: harness.ops.attention:attention_lse
inputs:
  q: {shape: [batch, heads, seq, head_dim]}
  k: {shape: [batch, kv_heads, seq, head_dim]}
  v: {shape: [batch, kv_heads, seq, head_dim]}
params: {causal: false}
outputs:
  out: {}
  lse: {upstream: false}
dims:
  heads: {min: 1, multiple_of: kv_heads}
  kv_heads: {min: 1}
  head_dim: {min: 1, max: 256}
