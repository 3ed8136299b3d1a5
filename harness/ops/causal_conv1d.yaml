description: A convolution of each channel with its own past, then SiLU unless `activation` is null
reference: harness.ops.recurrences:causal_conv1d
inputs:
  x: {shape: [batch, dim, seq]}
  weight: {shape: [dim, width]}
  bias: {shape: [dim]}
params: {activation: silu}
dims:
  width: {min: 1, max: 16}
