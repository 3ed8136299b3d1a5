# bitsandbytes' tiers, which hold for sizes from 32 to 95.
- &outliers
  name: llm_int8
  op: llm_int8
  kernel: harness_kernels.triton.llm_int8:llm_int8
  inputs:
    a: &with_outliers {init: outliers, fraction: 0.125, value: 6.0}
    b: &either_way {layout: [contiguous, transposed]}
  outputs:
    out: {upstream: "int8_products.py:mse_gradient"}
  shapes:
    - {m: 37, k: 59, n: 45}
    - {m: [32, 95], k: [32, 95], n: 77, requires: cuda}
  dtypes: [float16]
  seeds: 3
  approximates: &int8 {max_rel_rms: 1.5%, reason: Its operands are quantised to int8}
  tolerances:
    - &forward_bulk {for: forward, atol: 0.01, rtol: 0.1, max_mismatch: 1.75%}
    - &forward_tail {for: forward, atol: 0.035, rtol: 0.2, max_mismatch: 0.1%}
    - &grad_a {for: grad.a, atol: 0.015, rtol: 0.1}
    - {for: grad.b, atol: 0.06, rtol: 0.3, max_mismatch: 10%}
    - {for: grad.b, atol: 0.10, rtol: 0.3, max_mismatch: 2%}
    - {for: grad.b, atol: 0.18, rtol: 0.3}

- <<: *outliers
  name: llm_int8_no_threshold
  inputs: {b: *either_way}
  params: {threshold: 0.0}

- <<: *outliers
  name: llm_int8_quantized_weights
  kernel: harness_kernels.triton.llm_int8:llm_int8_quantized
  setup: int8_products.py:quantize_weights
  args: [$a, $codes, $scales, $threshold]
  inputs:
    a: *with_outliers
    b: {layout: [contiguous, transposed], requires_grad: false}
  tolerances: [*forward_bulk, *forward_tail, *grad_a]

# The mean squared error's gradient is so small that the tiers above accept all zeros for grad.a, and for
# grad.b too unless outlier columns enlarge it.
- name: llm_int8_unit_upstream
  op: llm_int8
  kernel: harness_kernels.triton.llm_int8:llm_int8
  inputs: {a: *with_outliers}
  shapes: [{m: 95, k: 64, n: 33}]
  dtypes: [float32, float16, bfloat16]
  deterministic: true
  approximates: *int8
  tolerances: [{max_rel_rms: 0.012}]
