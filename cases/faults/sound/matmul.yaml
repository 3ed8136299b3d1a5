name: sound_matmul
op: matmul
kernel: harness_kernels.faults.matmul:matmul
params:
  variant: [plain, reversed_k, split_k, atomic_split_k, autotuned]
shapes:
  - {m: 40, n: 24, k: 100}
dtypes: [float32, float16, bfloat16]
