# All but the third shape are those of cpm_kernels' tests.
op: transpose
kernel: harness_kernels.cuda.transpose:transpose
shapes:
  - {batch: 1, n: 2, m: 32}
  - {batch: 4, n: 123, m: 16}
  - {batch: 2, n: 33, m: 70}
  - {batch: 123, n: 768, m: 321, requires: cuda}
  - {batch: 233, n: 1024, m: 321, requires: cuda}
dtypes: [float16]
tolerances: [{atol: 0, rtol: 0}]
