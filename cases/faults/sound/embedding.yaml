name: sound_embedding
op: gather_rows
kernel: harness_kernels.faults.embedding:embedding
reference: ../references.py:gather_rows
inputs:
  table: {shape: [vocab, hidden]}
  ids: {shape: [tokens], dtype: int64, init: randint, low: 0, high: vocab}
dims:
  vocab: {min: 1}
params:
  variant: [plain, reversed_tokens]
shapes:
  - {vocab: 20, tokens: 50, hidden: 24}
dtypes: [float32, float16, bfloat16]
