description: Linear attention whose state decays by exp(g) in each key channel
reference: harness.ops.recurrences:gated_linear_attention
inputs:
  q: {shape: [batch, seq, heads, key_dim]}
  k: {shape: [batch, seq, heads, key_dim]}
  v: {shape: [batch, seq, heads, value_dim]}
  # Slow decays, so that a state outlives its chunk.
  g: {shape: [batch, seq, heads, key_dim], init: log_sigmoid, mean: 3.5}
  initial_state: {shape: [batch, heads, key_dim, value_dim], dtype: float32}
outputs: [out, final_state]
dims:
  key_dim: {min: 1, max: 256}
  value_dim: {min: 1, max: 512}
