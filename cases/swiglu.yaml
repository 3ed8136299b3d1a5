- name: swiglu
  op: swiglu
  kernel: harness_kernels.triton.swiglu:swiglu
  shapes:
    - {rows: {value: [2, 10]}, hidden: 115}
    - {rows: 2048, hidden: 11008, requires: cuda}
  dtypes: [float32, float16, bfloat16]
  deterministic: true

# ruDNN's check, against a host reference that rounds where the kernel does.
- name: swiglu_stepwise
  op: swiglu
  kernel: harness_kernels.triton.swiglu:swiglu
  host_reference: swiglu.py:stepwise
  inputs: &ramps
    gate: {init: ramp, start: 1}
    up: {init: ramp, start: 3}
  outputs:
    out: {upstream: {init: ramp, start: 7}}
  shapes: &lengths
    - {rows: 1, hidden: [0, 1, 257, 4097]}
  dtypes: [float32, float16, bfloat16]
  tolerances:
    - {atol: 3.0e-5, rtol: 3.0e-5, combine: max, when: {dtype: float32}}
    - {atol: 0.005, rtol: 0.005, combine: max, when: {dtype: float16}}
    - {atol: 0.04, rtol: 0.04, combine: max, when: {dtype: bfloat16}}

- name: swiglu_in_place
  op: swiglu
  kernel: harness_kernels.triton.swiglu:swiglu_
  same_as: {kernel: "harness_kernels.triton.swiglu:swiglu"}
  inputs: *ramps
  outputs:
    out: {from: gate}
  mutates: [gate]
  backward: false
  shapes: *lengths
  dtypes: [float32, float16, bfloat16]
