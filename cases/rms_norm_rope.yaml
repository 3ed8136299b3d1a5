# The fusion of LTX-Video's Q8 kernels, which publish no tolerance.
- &fused
  name: rms_norm_rope
  op: rms_norm_rope
  kernel: harness_kernels.cuda.rms_norm_rope:rms_norm_rope
  inputs:
    weight: {optional: true}
  params: {out_dtype: [bfloat16, float8_e4m3fn]}
  shapes:
    - {rows: {value: [2, 3]}, hidden: [2, 70]}
    - {rows: 2, hidden: 32768}
    - {rows: {value: [2, 4096]}, hidden: 2048, eps: 0.0, requires: cuda}
  dims: {hidden: {max: 32768}}
  dtypes: [bfloat16]
  deterministic: true

- <<: *fused
  name: rms_norm_rope_saturating
  inputs:
    weight: {mean: 400, std: 100}
  params: {out_dtype: float8_e4m3fn}
  shapes: [{rows: 5, hidden: 134}]
