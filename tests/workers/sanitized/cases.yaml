- &case
  name: cuda
  kernel: doubling.py:in_cuda
  reference: doubling.py:reference
  inputs: {x: [n]}
  shapes: {n: 64}
  dtypes: [float32]
  params: {fault: [none, overrun, unwritten, race, inlined]}
  backward: false
- {<<: *case, name: extension, kernel: "doubling.py:in_an_extension"}
- {<<: *case, name: triton, kernel: "doubling.py:in_triton", params: {fault: [none, overrun, unwritten]}}
- {<<: *case, name: torch, kernel: "doubling.py:through_torch", params: {fault: [none, unwritten]}}
