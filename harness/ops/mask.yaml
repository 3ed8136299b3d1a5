description: Keeps x where a (batch, m) mask is true, and puts a fill value elsewhere
reference: harness.ops.movement:mask
inputs:
  x: {shape: [batch, n, m]}
  keep: {shape: [batch, m], dtype: bool, init: randint, high: 2}
params: {fill: -.inf}
