description: Logits over a temperature, less penalties for how often and whether each token was used
reference: harness.ops.decoding:penalize_logits
inputs:
  logits: {shape: [batch, vocab]}
  counts: {shape: [batch, vocab], dtype: int32, init: randint, high: 4}
params: {temperature: 0.9, frequency_penalty: 0.2, presence_penalty: 0.5}
backward: false
