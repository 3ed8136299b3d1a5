description: Attention to the keys less than `window` away, with scores of softcap * tanh(score / softcap)
reference: harness.ops.attention:window_attention
inputs:
  q: {shape: [batch, heads, seq, head_dim]}
  k: {shape: [batch, kv_heads, seq, head_dim]}
  v: {shape: [batch, kv_heads, seq, head_dim]}
params: {causal: true, window: 16, softcap: 5.0}
dims:
  heads: {min: 1, multiple_of: kv_heads}
  kv_heads: {min: 1}
  head_dim: {min: 1, max: 256}
