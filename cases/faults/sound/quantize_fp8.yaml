name: sound_quantize_fp8
op: quantize_fp8
kernel: harness_kernels.faults.quantize_fp8:quantize_fp8
params:
  variant: [plain, reciprocal_scale]
shapes:
  - {rows: 12, hidden: 100}
dtypes: [float32, float16, bfloat16]
