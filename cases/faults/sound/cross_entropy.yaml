name: sound_cross_entropy
op: cross_entropy
kernel: harness_kernels.faults.cross_entropy:cross_entropy
params:
  variant: [plain, fast_exponential, recomputed, rounded_before_scaling]
  ignored_fraction: 0.25
shapes:
  - {rows: 12, vocab: 200}
dtypes: [float32, float16, bfloat16]
