description: T5's bucketed relative position bias, as (heads, keys, queries)
reference: harness.ops.lookups:position_bias
inputs:
  table: {shape: [heads, buckets]}
params: {max_distance: 128, bidirectional: true}
dims:
  buckets: {min: 4}
