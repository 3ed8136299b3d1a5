description: Softmax over the last axis, or over the one that a param `dim` names
reference: harness.ops.softmax:softmax
inputs:
  x: {shape: [rows, hidden]}
