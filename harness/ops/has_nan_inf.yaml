description: Sets a flag if x holds a NaN or an infinity, and never clears it
reference: harness.ops.decoding:has_nan_inf
inputs:
  x: {shape: [batch, features, positions]}
  flag: {shape: [1], dtype: bool, init: zeros}
backward: false
