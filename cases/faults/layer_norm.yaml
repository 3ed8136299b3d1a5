name: faulty_layer_norm
op: layer_norm
kernel: harness_kernels.faults.layer_norm:layer_norm
params:
  variant:
    - mean_held_constant
    - unbiased_variance
    - padding_in_variance
    - undefined_padding
    - dense_upstream
    - one_pass_variance
    - narrow_statistics
shapes:
  - {rows: 32, hidden: 64}
  - {rows: 256, hidden: 256, variant: unlocked_accumulation}
dtypes: [float32, float16, bfloat16]
exclude:  # sound in these dtypes
  - {variant: narrow_statistics, dtype: float32}
