- &mask
  name: mask
  op: mask
  kernel: harness_kernels.cuda.mask:mask
  params: {fill: [-.inf, 0.5]}
  shapes:
    - {batch: 3, n: 9, m: 45}
    - {batch: 123, n: 768, m: 321, requires: cuda}
  dtypes: [float16]
  tolerances: [{atol: 0, rtol: 0}]

- <<: *mask
  name: mask_in_place
  kernel: harness_kernels.cuda.mask:mask_
  outputs: {out: {from: x}}
  mutates: [x]
  backward: false
