description: Copies a cache into one with `extra` more positions, which are zero
reference: harness.ops.decoding:grow_buffer
inputs:
  cache: {shape: [batch, features, positions]}
params: {extra: 32}
backward: false
