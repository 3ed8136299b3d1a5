description: MXFP8 or MXFP4 codes, and an e8m0 scale for each 32 along a row, compared by their values
reference: harness.ops.block_scaled:quantize_mx
inputs:
  x: {shape: [rows, hidden], exact: true}
params: {code_dtype: float8_e4m3fn, scale_rounding: floor}
outputs:
  codes: {dtype: code_dtype, scaled_by: scales}
  scales: {dtype: float8_e8m0fnu, compare: false}
backward: false
dims:
  hidden: {multiple_of: 32, min: 32}
