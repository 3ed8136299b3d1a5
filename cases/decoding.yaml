# The caches' shapes and the tolerances are those of cpm_kernels' tests.
- &decoding
  name: read_position
  op: read_position
  kernel: harness_kernels.cuda.decoding:read_position
  params: {position: [0, -1]}
  shapes:
    - {batch: 33, features: 55, positions: 58}
    - {batch: 15, features: 2341, positions: 3451, requires: cuda}
  dtypes: [float16]
  tolerances: &exact [{atol: 0, rtol: 0}]

- <<: *decoding
  name: write_position
  op: write_position
  kernel: harness_kernels.cuda.decoding:write_position
  outputs: {out: {from: cache}}
  mutates: [cache]

- <<: *decoding
  name: grow_buffer
  op: grow_buffer
  kernel: harness_kernels.cuda.decoding:grow_buffer
  params: {extra: 7}

- <<: *decoding
  name: has_nan_inf
  op: has_nan_inf
  kernel: harness_kernels.cuda.decoding:has_nan_inf
  setup: decoding.py:plant
  params: {planted: [65504.0, .nan, -.inf], already_set: [false, true]}
  exclude: [{already_set: true, positions: 3451}]
  outputs: {out: {from: flag}}
  mutates: [flag]

- name: add_to_slot
  op: add_to_slot
  kernel: harness_kernels.cuda.decoding:add_to_slot
  params: {slot: [0, -1], amount: -3}
  outputs: {out: {from: counts}}
  mutates: [counts]
  shapes: [{length: 58}]
  dtypes: [int32]
  tolerances: *exact

- name: penalize_logits
  op: penalize_logits
  kernel: harness_kernels.cuda.decoding:penalize_logits
  shapes:
    - {batch: 33, vocab: 55}
    - {batch: 15, vocab: 26240, requires: cuda}
  dtypes: [float16]
  tolerances:
    - {auto: true}
    - {atol: 0.001, rtol: 0.001}
