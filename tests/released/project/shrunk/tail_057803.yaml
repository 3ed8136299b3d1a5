# Written by kernel-harness shrink, format 1.
# tail_057803[float32-rows=1-n=1]
# Run it with --seed 0
name: tail_057803
op: double
kernel: ../released_code.py:drops_the_tail
reference: ../released_code.py:double
inputs:
  x:
    init: ones
    shape: [rows, n]
shapes:
- {rows: 1, n: 1}
backward: false
probes:
  only: []
