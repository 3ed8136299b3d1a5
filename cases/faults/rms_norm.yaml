name: faulty_rms_norm
op: rms_norm
kernel: harness_kernels.faults.rms_norm:rms_norm
params:
  variant:
    - scale_held_constant
    - no_weight_grad
    - overwrites_upstream
    - truncating_cast
    - narrow_atomics
    - padded_mean
    - no_eps
    - eps_outside_root
    - narrow_squares
    - narrow_projection
    - skips_frozen_input
    - shared_workspace
shapes:
  - {rows: 16, hidden: 1024}
dtypes: [float32, float16, bfloat16]
exclude:  # sound in these dtypes
  - {variant: truncating_cast, dtype: [float32, float16]}
  - {variant: narrow_atomics, dtype: float32}
  - {variant: narrow_squares, dtype: [float32, bfloat16]}
  - {variant: narrow_projection, dtype: [float32, bfloat16]}
