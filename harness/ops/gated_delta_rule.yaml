description: The delta rule at the rate beta, with a state that decays by exp(g)
reference: harness.ops.recurrences:gated_delta_rule
inputs:
  q: {shape: [batch, seq, heads, key_dim]}
  # A key whose squared norm is above 2 would make the state grow.
  k: {shape: [batch, seq, heads, key_dim], init: uniform, low: -1.4 / sqrt(key_dim), high: 1.4 / sqrt(key_dim)}
  v: {shape: [batch, seq, heads, value_dim]}
  g: {shape: [batch, seq, heads], dtype: float32, init: log_sigmoid, mean: 3.5}
  beta: {shape: [batch, seq, heads], init: uniform}
  initial_state: {shape: [batch, heads, key_dim, value_dim], dtype: float32}
outputs: [out, final_state]
dims:
  key_dim: {min: 1, max: 256}
  value_dim: {min: 1, max: 512}
