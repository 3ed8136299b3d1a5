description: Cross entropy of the logits x @ weight.T in float32; a quarter of the targets are ignore_index
reference: harness.ops.losses:fused_linear_cross_entropy
inputs:
  x: {shape: [rows, hidden]}
  weight: {shape: [vocab, hidden], std: 1 / sqrt(hidden)}
  target: {shape: [rows], dtype: int64, init: randint, high: vocab, sentinel: ignore_index}
params: {ignore_index: -100, label_smoothing: 0.0, reduction: mean}
dims:
  hidden: {min: 1}
  vocab: {min: 1}
