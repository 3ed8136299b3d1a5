- name: swiglu_mlp
  op: swiglu_mlp
  kernel: harness_kernels.triton.swiglu_mlp:swiglu_mlp
  shapes:
    - {rows: {value: [2, 10]}, hidden: 75, intermediate: 43}
    - {rows: {value: [2, 10]}, hidden: 819, intermediate: 115, requires: cuda}
  dtypes: [float32, float16, bfloat16]
  deterministic: true
  tolerances:
    - {auto: true}
    - {for: forward, atol: 0.01, rtol: 0, against: eager, when: {dtype: float32}}

# LitGPT's inputs, on which its forward atol of 0.01 cannot hold: outputs reach 3e4, where float32 values
# are 0.002 apart, and eager itself is 0.013 to 0.021 from float64 (three draws on a CPU).
- name: swiglu_mlp_uniform
  op: swiglu_mlp
  kernel: harness_kernels.triton.swiglu_mlp:swiglu_mlp
  inputs:
    w1: &weight {init: uniform, layout: transposed}
    w2: *weight
    w3: *weight
  shapes:
    - {rows: {value: [2, 10]}, hidden: 75, intermediate: 43}
    - {rows: {value: [2, 10]}, hidden: 819, intermediate: 115, requires: cuda}
  dtypes: [float32]
