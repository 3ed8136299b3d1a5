# Over the middle axis. Shapes under `requires: cuda` and the tolerances are those of cpm_kernels' tests.
- &layer_norm
  name: layer_norm
  op: layer_norm
  kernel: harness_kernels.cuda.layer_norm:layer_norm
  inputs:
    x: &x {shape: [batch, hidden, positions]}
  params: {dim: 1}
  shapes:
    - {batch: 2, hidden: 45, positions: 35, eps: [1.0e-3, 1.0e-5, 1.0e-6]}
    - {batch: 128, hidden: 768, positions: 512, eps: [1.0e-3, 1.0e-6], requires: cuda}
    - {batch: 128, hidden: 1024, positions: 512, eps: 1.0e-5, requires: cuda}
  dtypes: [float16]
  deterministic: true
  tolerances:
    - {auto: true}
    - {for: [forward, grad.x], atol: 0.01, rtol: 0.01}
    - {for: backward, atol: 0.5, rtol: 0.1}

- <<: *layer_norm
  name: layer_norm_without_mean
  inputs:
    x: *x
    bias: {absent: true}
  params: {dim: 1, subtract_mean: false}

- <<: *layer_norm
  name: layer_norm_without_affine
  inputs:
    x: *x
    weight: {absent: true}
    bias: {absent: true}
  params: {dim: 1, subtract_mean: [true, false]}
  shapes: &fewer_shapes
    - {batch: 2, hidden: 45, positions: 35}
    - {batch: 128, hidden: 768, positions: 512, requires: cuda}
  tolerances:
    - {auto: true}
    - {atol: 0.005, rtol: 0.005}

- <<: *layer_norm
  name: layer_norm_in_place
  kernel: harness_kernels.cuda.layer_norm:layer_norm_
  same_as: {kernel: "harness_kernels.cuda.layer_norm:layer_norm", outputs: [out]}
  outputs: {out: {from: x}}
  mutates: [x]
  params: {dim: 1, subtract_mean: [true, false]}
  shapes: *fewer_shapes
  backward: false
  tolerances:
    - {auto: true}
    - {atol: 0.01, rtol: 0.01}

- name: layer_norm_step
  op: layer_norm
  kernel: harness_kernels.cuda.layer_norm:layer_norm_step
  same_as: {kernel: "steps.py:layer_norm_of_sequence"}
  params: {subtract_mean: [true, false]}
  shapes:
    - {rows: 3, hidden: 300}
    - {rows: 128, hidden: [768, 1024], requires: cuda}
  dtypes: [float16]
  backward: false
  tolerances:
    - {auto: true}
    - {atol: 1.0e-5, rtol: 1.0e-5, against: same_as}
