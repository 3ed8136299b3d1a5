# A bare kernel: the harness allocates the outputs and launches it, with no Python wrapper.
op: quantize_fp8
kernel:
  triton: harness_kernels.triton.quantize:quantize_fp8_kernel
  grid: ["cdiv(rows, 16)"]
args: [$x, $x.stride(0), $x.stride(1), $out, $scale, $rows, $hidden]
kwargs: {ROWS: 16, COLS: 256}
outputs:
  out: {shape: [rows, hidden], dtype: float8_e4m3fn}
  scale: {shape: [rows, 1], dtype: float32}
shapes:
  - {rows: 21, hidden: 300}
  - {rows: 4096, hidden: 7168, requires: cuda}
dtypes: [float32, float16, bfloat16]
deterministic: true
