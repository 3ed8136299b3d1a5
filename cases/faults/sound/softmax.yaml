name: sound_softmax
op: softmax
kernel: harness_kernels.faults.softmax:softmax
params:
  variant: [plain, online, fast_exponential, rounded_weights, log_domain]
shapes:
  - {rows: 12, hidden: 100}
dtypes: [float32, float16, bfloat16]
