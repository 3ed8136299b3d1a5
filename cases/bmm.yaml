# cpm_kernels' check. Its tolerance of 0.5 is half the size of a typical output, so the automatic
# bound does the work.
- &bmm
  name: bmm
  op: bmm
  kernel: harness_kernels.triton.bmm:bmm
  inputs:
    a: &operand {std: 1 / sqrt(sqrt(k)), layout: [contiguous, transposed]}
    b: *operand
  outputs:
    out: {upstream: {std: 1 / batch}}
  params: {int8: [false, true]}
  shapes:
    - {batch: 2, m: 33, k: 70, n: 20}
    - {batch: 1, m: 4, k: 4, n: 4, requires: cuda}
    - {batch: 8, m: 512, k: 10240, n: 4096, requires: cuda}
    - {batch: 8, m: 500, k: 4096, n: 7996, requires: cuda}
  dims: {k: {min: 1}, batch: {min: 1}}
  dtypes: [float16]
  deterministic: true
  tolerances:
    - {auto: true}
    - {atol: 0.5, rtol: 0.5, against: eager}

- <<: *bmm
  name: bmm_shared_a
  inputs:
    a: {shape: [1, m, k], std: 1 / sqrt(sqrt(k))}
    b: {std: 1 / sqrt(sqrt(k))}

- <<: *bmm
  name: bmm_shared_b
  inputs:
    a: {std: 1 / sqrt(sqrt(k))}
    b: {shape: [1, k, n], std: 1 / sqrt(sqrt(k))}

- name: bmm_other_dtypes
  op: bmm
  kernel: harness_kernels.triton.bmm:bmm
  shapes: [{batch: 2, m: 70, k: 33, n: 20}]
  dtypes: [float32, bfloat16]
  deterministic: true
