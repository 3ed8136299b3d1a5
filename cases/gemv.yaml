# Shapes under `requires: cuda` and the tolerances are those of cpm_kernels' tests, which compare
# with the batched product, not with torch.
- &gemv
  name: gemv
  op: gemv
  kernel: harness_kernels.cuda.gemv:gemv
  same_as: {kernel: "gemv.py:through_bmm"}
  inputs:
    matrix: &scaled {std: 1 / sqrt(sqrt(n_in))}
    x: *scaled
  shapes:
    - {batch: 2, n_out: 37, n_in: 45}
    - {batch: 16, n_out: 2222, n_in: 128, requires: cuda}
  dims: {n_in: {min: 1}}
  dtypes: [float16]
  backward: false
  deterministic: true
  tolerances:
    - {auto: true}
    - {atol: 0.001, rtol: 0.001, against: same_as}

- <<: *gemv
  name: gemv_transposed
  inputs:
    matrix: {<<: *scaled, shape: [batch, n_in, n_out]}
    x: *scaled
  params: {transposed: true}
  shapes:
    - {batch: 2, n_out: 37, n_in: 45}
    - {batch: 16, n_out: 128, n_in: 2222, requires: cuda}

- &one_matrix
  <<: *gemv
  name: gemv_one_matrix
  inputs:
    matrix: {<<: *scaled, shape: [n_out, n_in]}
    x: *scaled
  shapes:
    - {batch: 3, n_out: 9, n_in: 301}
    - {batch: 16, n_out: 22222, n_in: 4444, requires: cuda}

- <<: *one_matrix
  name: gemv_light
  params: {light: true}
  arithmetic: float16
  tolerances:
    - {auto: true}
    - {atol: 0.05, rtol: 0.05, against: same_as}

- <<: *gemv
  name: gemv_int8
  op: gemv_int8
  kernel: harness_kernels.cuda.gemv:gemv_int8
  same_as: {kernel: "gemv.py:through_bmm", kwargs: {int8: true}}
  shapes:
    - {batch: 3, n_out: 9, n_in: 301}
    - {batch: 16, n_out: 4444, n_in: 8888, requires: cuda}
