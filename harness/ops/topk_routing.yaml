description: Each token's top_k experts in int32, largest first, with their softmax weights in float32
reference: harness.ops.experts:topk_routing
inputs:
  # Noise on tied logits would pick other experts, and the bound would take that for rounding.
  logits: {shape: [tokens, experts], exact: true}
params: {top_k: 2, renormalize: true}
outputs: [weights, chosen]
dims:
  experts: {min: top_k}
