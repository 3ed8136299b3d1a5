description: silu(gate) * up
reference: harness.ops.transformer:swiglu
inputs:
  gate: {shape: [rows, hidden]}
  up: {shape: [rows, hidden]}
