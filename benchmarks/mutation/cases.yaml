# Short cases for liger-kernel's Triton kernels, each with one round shape and no tolerance.
- &liger
  name: softmax
  op: softmax
  kernel: liger_kernel.transformers.functional:liger_softmax
  shapes: {rows: 4, hidden: 128}
  dtypes: [float32, bfloat16]
  requires: liger_kernel==0.8.7

- <<: *liger
  name: layer_norm
  op: layer_norm
  kernel: liger_kernel.transformers.functional:liger_layer_norm

- <<: *liger
  name: swiglu
  op: swiglu
  kernel: liger_kernel.transformers.functional:liger_swiglu
  mutates: [gate, up]

- <<: *liger
  name: geglu
  op: geglu
  kernel: liger_kernel.transformers.functional:liger_geglu
  mutates: [gate, up]

- <<: *liger
  name: relu_squared
  op: relu_squared
  kernel: liger_kernel.transformers.functional:liger_relu_squared
  reference: references.py:relu_squared
  inputs: {x: [rows, hidden]}

- <<: *liger
  name: sparsemax
  op: sparsemax
  kernel: liger_kernel.transformers.functional:liger_sparsemax
  reference: references.py:sparsemax
  inputs: {x: [rows, hidden]}

- <<: *liger
  name: rms_norm
  op: offset_rms_norm
  kernel: liger_kernel.transformers.functional:liger_rms_norm
  reference: references.py:rms_norm
  inputs: {X: [rows, hidden], W: {shape: [hidden], optional: true}}
  params: {eps: 1.0e-5, casting_mode: llama}
  domains: {casting_mode: [llama, gemma]}
  mutates: [upstream.out]

- <<: *liger
  name: add_rms_norm
  op: add_rms_norm
  kernel: liger_kernel.transformers.functional:liger_fused_add_rms_norm
  reference: references.py:add_rms_norm
  inputs: {X: [rows, hidden], R: [rows, hidden], W: [hidden]}
  params: {eps: 1.0e-5, casting_mode: llama}
  domains: {casting_mode: [llama, gemma]}
  mutates: [upstream.out0]

- <<: *liger
  name: group_norm
  op: group_norm
  kernel: liger_kernel.transformers.functional:liger_group_norm
  args: [$x, $weight, $bias, $groups * per_group, $groups, $eps]
  reference: references.py:group_norm
  inputs: {x: [batch, groups * per_group, length], weight: [groups * per_group], bias: [groups * per_group]}
  params: {eps: 1.0e-5}
  shapes: {batch: 2, groups: 2, per_group: 2, length: 32}

- <<: *liger
  name: embedding
  op: lookup
  kernel: liger_kernel.ops.experimental.embedding:LigerEmbeddingFunction
  reference: references.py:lookup
  inputs: {table: [vocab, hidden], ids: {shape: [tokens], dtype: int64, init: randint, high: vocab}}
  shapes: {tokens: 32, vocab: 64, hidden: 32}

- <<: *liger
  name: rope
  op: rope_qk
  kernel: liger_kernel.transformers.functional:liger_rope
  reference: references.py:rope
  inputs:
    q: [batch, heads, seq, 2 * half]
    k: [batch, kv_heads, seq, 2 * half]
    cos: &table {shape: [batch, seq, 2 * half], requires_grad: false}
    sin: *table
  mutates: [q, k, upstream.out0, upstream.out1]
  shapes: {batch: 2, heads: 4, kv_heads: 2, seq: 4, half: 16}

- <<: *liger
  name: llama4_rope
  op: interleaved_rope
  kernel: liger_kernel.ops.llama4_rope:LigerLlama4RopeFunction
  args: [$q, $k, $turns]
  reference: references.py:interleaved_rope
  inputs:
    q: [batch, seq, heads, 2 * half]
    k: [batch, seq, kv_heads, 2 * half]
    turns: {shape: [seq, half, 2], dtype: float32, requires_grad: false}
  mutates: [q, k, upstream.out0, upstream.out1]
  shapes: {batch: 2, heads: 2, kv_heads: 2, seq: 2, half: 16}

- <<: *liger
  name: cross_entropy
  op: capped_cross_entropy
  kernel: liger_kernel.transformers.functional:liger_cross_entropy
  reference: references.py:cross_entropy
  inputs:
    input: [rows, hidden]
    target: {shape: [rows], dtype: int64, init: randint, high: hidden, sentinel: -100}
    weight: {shape: [hidden], init: uniform, low: 0.5, high: 2, requires_grad: false}
  kwargs: {return_z_loss: true, return_token_accuracy: true, return_predicted_tokens: true}
  params: {reduction: mean}
  domains: {reduction: [mean, sum, none]}
  mutates: [input]

- <<: *liger
  name: kl_div
  op: kl_div
  kernel: liger_kernel.transformers.functional:liger_kl_div
  reference: references.py:kl_div
  inputs: {input: &logs {shape: [rows, hidden], init: log_sigmoid}, target: {shape: [rows, hidden], init: softmax, requires_grad: false}}
  params: {reduction: batchmean}
  domains: {reduction: [batchmean, sum, none]}

- <<: *liger
  name: jsd
  op: jsd
  kernel: liger_kernel.transformers.functional:liger_jsd
  reference: references.py:jsd
  inputs:
    input: *logs
    target: {<<: *logs, requires_grad: false}
    shift_labels: {shape: [rows], dtype: int64, init: randint, high: hidden, sentinel: -100}
  params: {beta: 0.5}
  domains: {beta: {min: 0.0, max: 1.0}}
