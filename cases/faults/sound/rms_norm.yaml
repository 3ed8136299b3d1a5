name: sound_rms_norm
op: rms_norm
kernel: harness_kernels.faults.rms_norm:rms_norm
params:
  variant: [plain, rounded_before_weight, divided_root, recomputed, atomic_weight_grad]
shapes:
  - {rows: 24, hidden: 200}
dtypes: [float32, float16, bfloat16]
