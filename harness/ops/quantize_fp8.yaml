description: Each row as float8_e4m3fn, with a float32 scale of absmax / 448
reference: harness.ops.products:quantize_fp8
inputs:
  x: {shape: [rows, hidden]}
outputs: [out, scale]
backward: false
dims:
  hidden: {min: 1}
