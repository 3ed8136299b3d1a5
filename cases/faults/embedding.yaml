name: faulty_embedding
op: gather_rows
kernel: harness_kernels.faults.embedding:embedding
reference: references.py:gather_rows
inputs:
  table: {shape: [vocab, hidden]}
  ids: {shape: [tokens], dtype: int64, init: randint, low: 0, high: vocab}
dims:
  vocab: {min: 1}
params:
  variant: [unzeroed_gradient, stale_accumulator, no_atomics, offsets_in_32_bits]
shapes:
  - {vocab: 1024, tokens: 8, hidden: 32}
dtypes: [float32, float16, bfloat16]
