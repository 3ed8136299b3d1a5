# bitsandbytes' tiers, which hold for sizes from 32 to 80. The cases named *_draws repeat the others
# 25 times, as it does.
- &matrices
  name: matmul_int8
  op: matmul_int8
  kernel: harness_kernels.triton.matmul_int8:matmul_int8
  inputs:
    a: {layout: [contiguous, transposed], requires_grad: [true, false]}
    b: {layout: [contiguous, transposed], requires_grad: [true, false]}
  outputs:
    out: {upstream: "int8_products.py:mse_gradient"}
  shapes: [{m: 48, k: 64, n: 32}]
  dtypes: [float32]
  approximates: &int8 {max_rel_rms: 1.5%, reason: Its operands are quantised to int8}
  tolerances:
    - &forward_bulk {for: forward, atol: 0.01, rtol: 0.1, max_mismatch: 1.75%}
    - &forward_tail {for: forward, atol: 0.035, rtol: 0.2, max_mismatch: 0.1%}
    - &grad_a {for: grad.a, atol: 0.015, rtol: 0.1}
    - &grad_b_bulk {for: grad.b, atol: 0.06, rtol: 0.3, max_mismatch: 10%}
    - &grad_b_tail {for: grad.b, atol: 0.10, rtol: 0.3, max_mismatch: 2%}
    - {for: grad.b, atol: 0.18, rtol: 0.3}

- &batched
  <<: *matrices
  name: matmul_int8_batched
  inputs:
    a: {shape: [batch, m, k]}
    # Xavier as torch defines it for three axes. At the scale of `xavier`, which sees only the last two,
    # a right kernel misses the second tier on about 1 element in 100,000.
    b: &batched_b
      shape: [batch, k, n]
      init: uniform
      low: -sqrt(6 / ((batch + k) * n))
      high: sqrt(6 / ((batch + k) * n))
  shapes: [{batch: 16, m: 32, k: 48, n: 64}]
  tolerances:
    - {for: forward, atol: 0.01, rtol: 0.1, max_mismatch: 1%}
    - {for: forward, atol: 0.027, rtol: 0.2}
    - *grad_a
    - *grad_b_bulk
    - *grad_b_tail

- &shared
  <<: *matrices
  name: matmul_int8_shared_b
  inputs:
    a: {shape: [batch, m, k]}
    b: {layout: [contiguous, transposed]}
  shapes: [{batch: 16, m: 32, k: 48, n: 64}]
  tolerances: [*forward_bulk, *forward_tail, *grad_a, *grad_b_bulk, *grad_b_tail]

# The mean squared error's gradient is so small that the gradient tiers above accept all zeros. With a
# unit upstream gradient, rounding two operands to int8 costs about 0.8% of the result's RMS.
- name: matmul_int8_unit_upstream
  op: matmul_int8
  kernel: harness_kernels.triton.matmul_int8:matmul_int8
  shapes: [{m: 80, k: 32, n: 48}]
  dtypes: [float32, float16, bfloat16]
  deterministic: true
  approximates: *int8
  tolerances: [{max_rel_rms: 0.012}]

- <<: *matrices
  name: matmul_int8_draws
  shapes: [{m: 64, k: 80, n: 48}]
  seeds: 25
  requires: cuda

- <<: *batched
  name: matmul_int8_batched_draws
  inputs:
    a: {shape: [batch, m, k], requires_grad: [true, false]}
    b: {<<: *batched_b, requires_grad: [true, false]}
  shapes: &published_batch [{batch: 63, m: 64, k: 80, n: 48}]
  seeds: 25
  requires: cuda

- <<: *shared
  name: matmul_int8_shared_b_draws
  inputs:
    a: {shape: [batch, m, k], requires_grad: [true, false]}
    b: {layout: [contiguous, transposed], requires_grad: [true, false]}
  shapes: *published_batch
  seeds: 25
  requires: cuda
