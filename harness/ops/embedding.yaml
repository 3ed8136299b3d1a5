description: Rows of a table for int32 ids, laid out as (batch, hidden, seq)
reference: harness.ops.lookups:embedding
inputs:
  ids: {shape: [batch, seq], dtype: int32, init: randint, high: vocab}
  weight: {shape: [vocab, hidden]}
dims:
  vocab: {min: 1}
