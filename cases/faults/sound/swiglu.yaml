name: sound_swiglu
op: swiglu
kernel: harness_kernels.faults.swiglu:swiglu
params:
  variant: [plain, rounded_activation, fast_exponential, two_sided_sigmoid]
shapes:
  - {rows: 6, hidden: 200}
dtypes: [float32, float16, bfloat16]
