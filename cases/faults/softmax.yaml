name: faulty_softmax
op: softmax
kernel: harness_kernels.faults.softmax:softmax
params:
  variant:
    - pads_with_zero
    - capped_block
    - unit_column_stride
    - offsets_in_32_bits
    - no_maximum
    - maximum_starts_at_zero
    - online_unguarded
shapes:
  - {rows: 16, hidden: 128}
dtypes: [float32, float16, bfloat16]
