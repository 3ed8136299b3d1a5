op: rms_norm
kernel: harness_kernels.triton.rms_norm:rms_norm
inputs:
  weight: {init: uniform}
params: {gemma: [false, true]}
shapes:
  - {rows: 37, hidden: 200}
  - {rows: {value: [2, 3]}, hidden: 1100, gemma: false}
  - {rows: 1151, hidden: 8192, requires: cuda}
dtypes: [float32, float16, bfloat16]
deterministic: true
tolerances:
  - {auto: true}
  # LitGPT's check of Unsloth's kernel. It is for float32: at 1151 rows the weight gradient passes 64,
  # where neighbouring float16 values are 0.06 apart.
  - {atol: 0.01, rtol: 0, against: eager, when: {dtype: float32}}
