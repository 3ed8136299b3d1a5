# Shapes under `requires: cuda` and the tolerance are those of cpm_kernels' tests.
- &gelu
  name: gelu
  op: gelu
  kernel: harness_kernels.cuda.gelu:gelu
  shapes:
    - {rows: 4, hidden: 1237}
    - {rows: {value: [2, 3, 5]}, hidden: 7}
    - {rows: {value: [4, 16, 512]}, hidden: 1024, requires: cuda}
  dtypes: [float16]
  deterministic: true
  tolerances:
    - {auto: true}
    - {atol: 0.01, rtol: 0.01}

- <<: *gelu
  name: gelu_in_place
  kernel: harness_kernels.cuda.gelu:gelu_
  same_as: {kernel: "harness_kernels.cuda.gelu:gelu", outputs: [out]}
  outputs: {out: {from: x}}
  mutates: [x]
  backward: false
