# The tolerances, the first shape and those under `requires: cuda` are from cpm_kernels' tests.
- name: embedding
  op: embedding
  kernel: harness_kernels.cuda.embedding:embedding
  outputs:
    out: {upstream: {std: 1 / batch}}
  shapes:
    - {vocab: 10, hidden: 3, batch: 1, seq: 5}
    - {vocab: 7, hidden: 300, batch: 3, seq: 11}
    - {vocab: 999, hidden: 888, batch: 77, seq: 6, requires: cuda}
    - {vocab: 25012, hidden: 4096, batch: 32, seq: 512, requires: cuda}
  dims: {batch: {min: 1}}
  dtypes: [float16]
  deterministic: true
  tolerances:
    - {auto: true}
    - {atol: 0.001, rtol: 0.001}

- name: embedding_step
  op: embedding
  kernel: harness_kernels.cuda.embedding:embedding_step
  same_as: {kernel: "steps.py:embedding_of_sequence"}
  inputs:
    ids: {shape: [batch]}
  shapes:
    - {vocab: 10, hidden: 33, batch: 5}
    - {vocab: 25012, hidden: 4096, batch: 32, requires: cuda}
  dtypes: [float16]
  backward: false
  tolerances:
    - {auto: true}
    - {atol: 1.0e-5, rtol: 1.0e-5, against: same_as}
