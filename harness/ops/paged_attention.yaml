description: One decoding step of attention, over keys and values in the pages that a table names
reference: harness.ops.attention:paged_attention
inputs:
  q: {shape: [batch, heads, head_dim]}
  k_cache: {shape: [batch * pages + 1, page_size, kv_heads, head_dim]}
  v_cache: {shape: [batch * pages + 1, page_size, kv_heads, head_dim]}
  block_table: {shape: [batch, pages], dtype: int32, init: distinct, high: batch * pages + 1}
  seq_lens: {shape: [batch], init: lengths, low: 1, high: pages * page_size + 1}
backward: false
dims:
  heads: {min: 1, multiple_of: kv_heads}
  kv_heads: {min: 1}
  head_dim: {min: 1, max: 256}
  pages: {min: 1}
  page_size: {min: 1, max: 256, power_of_two: true}
