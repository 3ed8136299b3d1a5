description: Cross entropy of logits and class indices, of which ignored_fraction are set to ignore_index
reference: harness.ops.losses:cross_entropy
setup: harness.ops.losses:ignore_targets
inputs:
  logits: {shape: [rows, vocab]}
  target: {shape: [rows], dtype: int64, init: randint, low: 0, high: vocab}
params: {ignore_index: -100, label_smoothing: 0.0, reduction: mean, ignored_fraction: 0.0}
dims:
  vocab: {min: 1}
