name: faulty_matmul
op: matmul
kernel: harness_kernels.faults.matmul:matmul
params:
  variant:
    - tf32
    - narrow_accumulator
    - unmasked_k
    - grid_rounds_down
    - long_k_unzeroed
    - returns_early_when_empty
    - grid_ignores_config
shapes:
  - {m: 64, n: 64, k: 128}
dtypes: [float32, float16, bfloat16]
exclude:  # sound in these dtypes
  - {variant: tf32, dtype: [float16, bfloat16]}
  - {variant: narrow_accumulator, dtype: float32}
