# Five more, which the search was not tuned on. They were written from the kernels' signatures alone.
- &liger
  name: dyt
  op: dyt
  kernel: liger_kernel.transformers.functional:liger_dyt
  reference: references.py:dyt
  inputs: {x: [rows, hidden], alpha: [1], gamma: [hidden], beta: [hidden]}
  shapes: {rows: 4, hidden: 128}
  dtypes: [float32, bfloat16]
  requires: liger_kernel==0.8.7

- <<: *liger
  name: tvd
  op: tvd
  kernel: liger_kernel.transformers.functional:liger_tvd
  reference: references.py:tvd
  inputs: {input: &p {shape: [rows, hidden], init: softmax}, target: {<<: *p, requires_grad: false}}
  params: {reduction: batchmean}
  domains: {reduction: [batchmean, sum, none]}

- <<: *liger
  name: poly_norm
  op: poly_norm
  kernel: liger_kernel.transformers.functional:liger_poly_norm
  reference: references.py:poly_norm
  inputs: {X: [rows, hidden], W: [3], B: []}
  mutates: [upstream.out]

- <<: *liger
  name: modulated_rms_norm
  op: modulated_rms_norm
  kernel: liger_kernel.transformers.functional:liger_modulated_rms_norm
  reference: references.py:modulated_rms_norm
  inputs: {X: [rows, hidden], W: [hidden], scale: [rows, hidden], shift: [rows, hidden]}
  mutates: [upstream.out]

- <<: *liger
  name: mrope
  op: mrope
  kernel: liger_kernel.transformers.functional:liger_qwen2vl_mrope
  args: [$q, $k, $cos, $sin, $sections]
  reference: references.py:mrope
  inputs:
    q: [batch, heads, seq, 32]
    k: [batch, kv_heads, seq, 32]
    cos: &tables {shape: [3, batch, seq, 32], requires_grad: false}
    sin: *tables
  params: {sections: {value: [4, 6, 6]}}
  mutates: [q, k, upstream.out0, upstream.out1]
  shapes: {batch: 2, heads: 4, kv_heads: 2, seq: 4}
