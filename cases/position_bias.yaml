# Shapes under `requires: cuda` and the tolerances are those of cpm_kernels' tests.
- name: position_bias
  op: position_bias
  kernel: harness_kernels.cuda.position_bias:position_bias
  args: [$table, $keys, $queries, $max_distance, $bidirectional]
  outputs:
    out: {upstream: "position_bias.py:causal_unless_bidirectional"}
  params: {bidirectional: [true, false]}
  shapes:
    - {buckets: 16, heads: 3, keys: 37, queries: 41, max_distance: 32}
    - {buckets: 32, heads: 12, keys: 128, queries: 128, max_distance: 128, requires: cuda}
    - {buckets: 128, heads: 64, keys: 128, queries: 128, max_distance: 128, requires: cuda}
    - {buckets: 16, heads: 16, keys: 128, queries: 128, max_distance: 512, requires: cuda}
  dtypes: [float16]
  deterministic: true
  tolerances:
    - {auto: true}
    - {for: forward, atol: 1.0e-4, rtol: 1.0e-4}
    - {for: backward, atol: 0.001, rtol: 0.001}

- name: position_bias_step
  op: position_bias
  kernel: harness_kernels.cuda.position_bias:position_bias_step
  args: [$table, $keys, $query, $max_distance, $bidirectional]
  reference: steps.py:position_bias_at_query
  params: {bidirectional: [true, false]}
  shapes: [{buckets: 32, heads: 12, keys: 128, query: [0, 64, 127]}]
  dtypes: [float16]
  backward: false
  tolerances:
    - {auto: true}
    - {atol: 1.0e-5, rtol: 1.0e-5}
