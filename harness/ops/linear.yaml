description: x @ weight.T + bias
reference: harness.ops.products:linear
inputs:
  x: {shape: [rows, in_features]}
  weight: {shape: [out_features, in_features]}
  bias: {shape: [out_features]}
