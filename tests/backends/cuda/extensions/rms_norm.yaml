- &right
  name: right
  kernel: rms_norm.py:right
  reference: rms_norm.py:reference
  inputs: {x: [rows, cols], weight: [cols]}
  shapes: {rows: 4, cols: 200}
  dtypes: [float32]
  backward: false
- {<<: *right, name: wrong_bound, kernel: "rms_norm.py:wrong_bound"}
- {<<: *right, name: missing_barrier, kernel: "rms_norm.py:missing_barrier"}
