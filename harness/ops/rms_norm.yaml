description: RMSNorm over the last axis, times weight, or times 1 + weight as in Gemma
reference: harness.ops.transformer:rms_norm
inputs:
  x: {shape: [rows, hidden]}
  weight: {shape: [hidden]}
params: {eps: 1.0e-5, gemma: false}
dims:
  hidden: {min: 1}
