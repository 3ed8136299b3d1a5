# Every status, and failures of several causes.
- name: labels
  op: double.yaml
  kernel: released_code.py:shifted
  reference: released_code.py:shifted
  inputs:
    x: {layout: [contiguous, transposed], requires_grad: [true, false]}
    bias: {shape: [n], optional: true}
  shapes: {rows: 2, n: 3}
  probes: false
- &forward
  name: tail
  op: double.yaml
  kernel: released_code.py:drops_the_tail
  shapes: {rows: 2, n: [4, 5, 7, 8]}
  backward: false
  probes: false
- &small {<<: *forward, name: too_large, kernel: released_code.py:too_large, shapes: {rows: 2, n: 3}}
- {<<: *small, name: tier, tolerances: [{atol: 1.0e-4, rtol: 1.0e-3}]}
- {<<: *small, name: not_finite, kernel: released_code.py:gives_nan}
- {<<: *small, name: zeros, kernel: released_code.py:gives_zeros}
- {<<: *small, name: flat, kernel: released_code.py:flattens}
- {<<: *small, name: overwrites, kernel: released_code.py:overwrites}
- {<<: *small, name: raises, kernel: released_code.py:raises}
- {<<: *small, name: strides, kernel: released_code.py:ignores_strides, probes: ["layout:x=transposed", "layout:x=offset"]}
- {<<: *small, name: probed, kernel: released_code.py:double, backward: true, probes: ["size:n=1", "upstream"]}
- {<<: *small, name: known, known_failures: [{tensor: out, reason: It is 0.5% off}]}
- {<<: *small, name: mended, kernel: released_code.py:double, known_failures: [{tensor: out, reason: It was off}]}
- {<<: *small, name: needs_gpu, kernel: released_code.py:double, requires: sm_90}
