# GELU in its tanh form. `approximate: none` selects the exact one.
reference: harness.ops.gelu:gelu
inputs:
  x: {shape: [rows, hidden]}
params: {approximate: tanh}
