description: Adds to one element of an int32 array
reference: harness.ops.decoding:add_to_slot
inputs:
  counts: {shape: [length], dtype: int32, init: randint, high: 100}
params: {slot: -1, amount: 1}
