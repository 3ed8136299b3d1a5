- name: moe_swiglu
  op: moe_swiglu
  kernel: harness_kernels.triton.moe_swiglu:moe_swiglu
  shapes:
    - {tokens: 23, experts: 3, hidden: 24, width: 40}
    - {tokens: 1000, experts: 8, hidden: 520, width: 1030, requires: cuda}
  dims: &few_experts {experts: {max: 17}}  # keeps probes affordable in the interpreter
  dtypes: [float32, float16, bfloat16]
  deterministic: true

# ruDNN's check: two experts get no token, and the two backward passes agree.
- name: moe_swiglu_one_expert
  op: moe_swiglu
  kernel: harness_kernels.triton.moe_swiglu:moe_swiglu
  same_as:
    kernel: harness_kernels.triton.moe_swiglu:moe_swiglu
    args: [$x, $router_logits, $w_gate, $w_up, $w_down, $top_k, false]
  inputs:
    router_logits: {init: "moe_swiglu.py:favour_last_expert"}
  params: {top_k: 1}
  shapes: [{tokens: 19, experts: 3, hidden: 5, width: 17}]
  dims: *few_experts
  dtypes: [float16]
  deterministic: true
  tolerances:
    - {auto: true}
    - {for: backward, against: same_as, atol: 0.03, rtol: 0}

# Autograd would round the weight gradients to float16, so this calls the backward pass itself.
- name: moe_swiglu_float32_gradients
  op: moe_swiglu
  kernel: harness_kernels.triton.moe_swiglu:moe_swiglu
  backward:
    kernel: harness_kernels.triton.moe_swiglu:moe_swiglu_backward
    args: [$upstream.out, $x, $router_logits, $w_gate, $w_up, $w_down, $top_k]
    outputs:
      grad.x: {}
      grad.router_logits: {}
      grad.w_gate: {dtype: float32}
      grad.w_up: {dtype: float32}
      grad.w_down: {dtype: float32}
  shapes: [{tokens: 19, experts: 3, hidden: 5, width: 17}]
  dims: *few_experts
  dtypes: [float16]
