description: LLaMA's feed-forward block, linear(silu(linear(x, w1)) * linear(x, w2), w3)
reference: harness.ops.transformer:swiglu_mlp
inputs:
  x: {shape: [rows, hidden]}
  w1: {shape: [intermediate, hidden], init: xavier}
  w2: {shape: [intermediate, hidden], init: xavier}
  w3: {shape: [hidden, intermediate], init: xavier}
dims:
  hidden: {min: 1}
  intermediate: {min: 1}
