description: GELU in its tanh form; the exact one with `approximate` set to none
reference: harness.ops.gelu:gelu
inputs:
  x: {shape: [rows, hidden]}
params: {approximate: tanh}
