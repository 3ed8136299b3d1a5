description: Sends each token to its top_k SwiGLU experts and mixes their results by renormalised softmax
reference: harness.ops.experts:moe_swiglu
inputs:
  x: {shape: [tokens, hidden]}
  # Noise on tied logits would pick other experts, and the bound would take that for rounding.
  router_logits: {shape: [tokens, experts], exact: true}
  w_gate: {shape: [experts, width, hidden], std: 1 / sqrt(hidden)}
  w_up: {shape: [experts, width, hidden], std: 1 / sqrt(hidden)}
  w_down: {shape: [experts, hidden, width], std: 1 / sqrt(width)}
params: {top_k: 2}
dims:
  experts: {min: 1}
  hidden: {min: 1}
  width: {min: 1}
