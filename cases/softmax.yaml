# Over the middle axis. The tolerances, and the shapes but for hidden 19 and 37, are those of cpm_kernels' tests.
- &softmax
  name: softmax
  op: softmax
  kernel: harness_kernels.cuda.softmax:softmax
  inputs:
    x: {shape: [batch, hidden, positions]}
  params: {dim: 1}
  shapes:
    - {batch: 1, hidden: 2, positions: 32}
    - {batch: 4, hidden: 123, positions: 16}
    - {batch: 2, hidden: 19, positions: 35}
    - {batch: 123, hidden: 768, positions: 321, requires: cuda}
    - {batch: 233, hidden: 1024, positions: 321, requires: cuda}
  dtypes: [float16]
  deterministic: true
  tolerances:
    - {auto: true}
    - {atol: 0.001, rtol: 0.001}

- <<: *softmax
  name: softmax_in_place
  kernel: harness_kernels.cuda.softmax:softmax_
  same_as: {kernel: "harness_kernels.cuda.softmax:softmax", outputs: [out]}
  outputs: {out: {from: x}}
  mutates: [x]
  backward: false

- name: softmax_step
  op: softmax
  kernel: harness_kernels.cuda.softmax:softmax_step
  same_as: {kernel: "steps.py:softmax_of_sequence"}
  shapes: [{rows: 3, hidden: [37, 12321]}]
  dtypes: [float16]
  backward: false
  tolerances:
    - {auto: true}
    - {atol: 1.0e-5, rtol: 1.0e-5, against: same_as}
