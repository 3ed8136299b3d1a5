description: Writes one position of a cache
reference: harness.ops.decoding:write_position
inputs:
  cache: {shape: [batch, features, positions]}
  value: {shape: [batch, features]}
params: {position: -1}
backward: false
