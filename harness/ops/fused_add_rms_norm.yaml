description: RMSNorm of x + residual, and that sum
reference: harness.ops.transformer:fused_add_rms_norm
inputs:
  x: {shape: [rows, hidden]}
  residual: {shape: [rows, hidden]}
  weight: {shape: [hidden]}
params: {eps: 1.0e-5}
outputs: [out, summed]
dims:
  hidden: {min: 1}
