# Every key and every init of the case format. All of these pass or are skipped.
- &base
  version: 1
  name: over_op_file
  description: A function as init, over an op file that sets `std`
  op: double.yaml
  kernel: released_code.py:note_inputs
  args: [over_op_file]
  kwargs: {x: $x}
  inputs:
    x: {init: released_code.py:steps}
  shapes: {rows: 2, n: 8}
  probes: false
- <<: *base
  name: inits
  args: [inits]
  kwargs: {x: $x, normal: $normal, uniform: $uniform, unit: $unit, ints: $ints, bits: $bits, xavier: $xavier,
           ones: $ones, zeros: $zeros, ramp: $ramp, outliers: $outliers, usual: $usual, keyed: $keyed, array: $array}
  inputs:
    normal: {shape: [n], init: normal, mean: 2, std: 1 / sqrt(n)}
    uniform: {shape: [n], init: uniform, low: -2, high: 3}
    unit: {shape: [n], init: uniform}
    ints: {shape: [n], dtype: int64, init: randint, low: 1, high: n}
    bits: {shape: [n], dtype: int8, init: randint}
    xavier: {shape: [rows, n], init: xavier}
    ones: {shape: [], init: ones}
    zeros: {shape: [n], init: zeros}
    ramp: {shape: [n], init: ramp, start: 5, exact: true}
    outliers: {shape: [rows, n], init: outliers, mean: 1, std: 2, fraction: 0.25, value: 9}
    usual: {shape: [rows, n], init: outliers}
    keyed: {shape: [n], init: file, path: values.safetensors, key: second}
    array: {shape: [n], init: file, path: values.npy}
  dtypes: [float32, bf16]
  backward: false
- <<: *base
  name: explicit_defaults
  args: [explicit_defaults]
  kwargs: {x: $x, uniform: $uniform, ints: $ints, ramp: $ramp, outliers: $outliers}
  inputs:
    x: {init: normal, mean: 0, std: 1, layout: contiguous, optional: false, absent: false, exact: false}
    uniform: {shape: [n], init: uniform, low: 0, high: 1}
    ints: {shape: [n], dtype: int32, init: randint, low: 0, high: 2}
    ramp: {shape: [n], init: ramp, start: 0}
    outliers: {shape: [rows, n], init: outliers, fraction: 0.125, value: 6}
  seeds: 2
  backward: false
- &plain
  name: upstream
  op: double.yaml
  kernel: released_code.py:note_upstream
  reference: released_code.py:multiples
  outputs:
    a: {}
    b: {upstream: ones}
    c: {upstream: {init: uniform, low: 0, high: 2}}
    d: {upstream: {mean: 0, std: 0.5}}
    e: {upstream: released_code.py:sign_of}
    f: {upstream: false, compare: false}
  shapes: {rows: 2, n: 8}
  probes: false
- <<: *plain
  name: buffers
  kernel: released_code.py:note_buffers
  reference: released_code.py:buffers
  args: [$x, $total, $noise]
  outputs:
    total: {shape: [rows, n], init: ones}
    noise: {shape: [rows, n], dtype: float32, init: uniform, low: 0, high: 4}
  backward: false
- name: setup
  op: double.yaml
  kernel: released_code.py:note_setup
  setup: released_code.py:halve
  shapes: {rows: 2, n: 8}
  probes: false
- name: layouts
  op: double.yaml
  kernel: released_code.py:shifted
  reference: released_code.py:shifted
  inputs:
    x: {layout: [strided, padded, offset, broadcast, {order: [1, 0]}]}
    bias: {shape: [n], absent: true}
  shapes: {rows: 2, n: 8}
  backward: false
  probes: false
- name: points
  kernel: released_code.py:scale_with_extras
  args: [$x, $factor, null, none, $axes]
  kwargs: {stride: $x.stride(0)}
  op: own_scale
  reference: released_code.py:scale
  inputs:
    x: {shape: [rows, n], dtype: kind}
  outputs: [out, null]
  params: {factor: [2, $1 / n], axes: {value: [1, 2]}, kind: float32}
  dims: {n: {multiple_of: 2, min: 2, max: 64, power_of_two: true}}
  shapes:
    - {rows: {value: [2, 2]}, n: [2, 4]}
    - {rows: n // 2, n: 8, factor: 3, dtype: float16, requires: [numpy>=1]}
    - {rows: 1, n: 16, factor: 3, requires: cuda}
  exclude: [{n: 2, factor: 2}]
  known_failures: [{n: 64, probe: "layout:x=*", tensor: backward, device: cuda, reason: Never met here}]
  deterministic: true
  probes: {only: [size], skip: ["size:*"]}
- name: tiers
  op: own_scale
  kernel: released_code.py:scale
  reference: released_code.py:scale
  same_as: {kernel: released_code.py:scale, args: [$x], kwargs: {factor: $factor}, outputs: [out], mutates: []}
  inputs: {x: [rows, n]}
  params: {factor: 1.5}
  shapes: {rows: 2, n: 8}
  arithmetic: tf32
  tolerances:
    - {for: forward, against: eager, atol: 0.01, rtol: 0.1, max_mismatch: 1.75%}
    - {for: out, against: host, atol: 0.001 * sqrt(n), rtol: 0.01, combine: max}
    - {for: backward, max_rel_rms: 2%}
    - {for: grad.x, against: host, when: {dtype: float32}, eager_factor: 4}
    - {against: same_as, atol: 1.0e-6}
    - {auto: true}
  probes: false
- &own
  name: numpy
  op: own_scale
  kernel: released_code.py:scale
  reference: released_code.py:scale
  inputs: {x: [rows, n]}
  params: {factor: 1.5}
  shapes: {rows: 2, n: 8}
  probes: false
  host_reference: released_code.py:scale_in_numpy
  backward: false
- {<<: *own, name: in_place, kernel: released_code.py:scale_in_place, outputs: {out: {from: x}}, mutates: [x]}
- name: own_backward
  op: own_scale
  kernel: released_code.py:scale_untracked
  reference: released_code.py:scale
  backward:
    kernel: released_code.py:scale_backward
    args: [$upstream.out]
    kwargs: {factor: $factor}
    outputs: [grad.x]
    mutates: [upstream.out]
  inputs: {x: [rows, n]}
  params: {factor: 1.5}
  shapes: {rows: 2, n: 8}
  probes: false
- &double
  name: from_op_file
  op: double.yaml
  kernel: released_code.py:double
  shapes: {rows: 2, n: 8}
  backward: false
  probes: false
- {<<: *double, name: canonical, kernel: released_code.py:reversed_double, canonicalize: released_code.py:sort}
- <<: *double
  name: module
  kernel: {build: released_code.py:make_linear}
  reference: released_code.py:linear
  inputs: {weight: {shape: [2, n], parameter: weight}}
  backward: true
- <<: *double
  name: bare_triton
  kernel: {triton: released_triton.py:double, grid: [rows]}
  args: [$x, $out, $n]
  kwargs: {BLOCK: $next_pow2(n)}
  outputs: {out: {shape: [rows, n]}}
- <<: *double
  name: bare_cuda
  kernel: {cuda: double.cu:twice, template: [$dtype], grid: [rows], block: [n], shared_bytes: 4 * n, options: [-DFACTOR=2]}
  args: [$x, $out]
  outputs: {out: {shape: [rows, n]}}
- name: catalogue
  op: softmax
  kernel: harness.ops.softmax:softmax
  shapes: {rows: 2, hidden: 8}
  probes: false
