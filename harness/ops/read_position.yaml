description: Reads one position of a cache
reference: harness.ops.decoding:read_position
inputs:
  cache: {shape: [batch, features, positions]}
params: {position: -1}
backward: false
