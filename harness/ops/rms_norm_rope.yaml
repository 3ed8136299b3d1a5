description: RMSNorm over the last axis, then a rotation of neighbouring pairs, rounded once
reference: harness.ops.rms_norm_rope:rms_norm_rope
inputs:
  x: {shape: [rows, hidden]}
  weight: {shape: [hidden], mean: 1, std: 0.1}
  cos: {shape: [rows, hidden], init: uniform, low: -1, high: 1}
  sin: {shape: [rows, hidden], init: uniform, low: -1, high: 1}
params: {eps: 1.0e-6, out_dtype: bfloat16}
dims:
  hidden: {multiple_of: 2, min: 2}
backward: false
