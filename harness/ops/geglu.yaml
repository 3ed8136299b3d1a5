description: gelu(gate) * up, in the tanh form unless approximate is none
reference: harness.ops.transformer:geglu
inputs:
  gate: {shape: [rows, hidden]}
  up: {shape: [rows, hidden]}
params: {approximate: tanh}
