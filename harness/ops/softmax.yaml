# Softmax over the last axis. For another axis, give `x` its shape and set the param `dim`.
reference: harness.ops.softmax:softmax
inputs:
  x: {shape: [rows, hidden]}
