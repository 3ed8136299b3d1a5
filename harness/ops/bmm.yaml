description: Batched a @ b; with int8, of operands quantised along k, with a straight-through gradient
reference: harness.ops.products:bmm
inputs:
  a: {shape: [batch, m, k]}
  b: {shape: [batch, k, n]}
params: {int8: false}
