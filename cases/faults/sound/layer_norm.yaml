name: sound_layer_norm
op: layer_norm
kernel: harness_kernels.faults.layer_norm:layer_norm
params:
  variant: [plain, folded_gain, recomputed, atomic_affine_grads]
shapes:
  - {rows: 40, hidden: 100}
dtypes: [float32, float16, bfloat16]
