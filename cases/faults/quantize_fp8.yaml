name: faulty_quantize_fp8
op: quantize_fp8
kernel: harness_kernels.faults.quantize_fp8:quantize_fp8
params:
  variant: [signed_maximum, fnuz_range, divides_by_zero, capped_scale]
shapes:
  - {rows: 16, hidden: 128}
dtypes: [float32, float16, bfloat16]
