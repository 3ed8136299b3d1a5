description: Mamba's scan, with positive steps delta and a diagonal state that starts at zero
reference: harness.ops.recurrences:selective_scan
inputs:
  u: {shape: [batch, dim, seq]}
  delta: {shape: [batch, dim, seq], init: log_uniform, low: 0.001, high: 0.5}
  A: {shape: [dim, state_dim], dtype: float32, init: uniform, low: -16, high: -0.5}
  B: {shape: [batch, state_dim, seq]}
  C: {shape: [batch, state_dim, seq]}
  D: {shape: [dim], dtype: float32, mean: 1, std: 0.1}
outputs: [out, final_state]
dims:
  state_dim: {min: 1, max: 256}
