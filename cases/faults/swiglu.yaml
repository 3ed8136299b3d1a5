name: faulty_swiglu
op: swiglu
kernel: harness_kernels.faults.swiglu:swiglu
params:
  variant:
    - no_product_rule
    - overwrites_saved
    - mask_off_by_one
    - output_keeps_strides
    - overflowing_sigmoid
shapes:
  - {rows: 8, hidden: 256}
  - {rows: 8, hidden: 256, variant: [default_stream, falls_back_to_host], requires: cuda}
dtypes: [float32, float16, bfloat16]
