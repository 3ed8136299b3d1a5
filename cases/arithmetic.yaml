# Elementwise, then with one value a column and one a feature, whose gradients are sums.
- &arithmetic
  name: scale
  op: scale
  kernel: harness_kernels.cuda.arithmetic:scale
  shapes:
    - {batch: 3, features: 10, positions: 37}
    - {batch: 16, features: 768, positions: 321, requires: cuda}
  dtypes: [float16]
  deterministic: true

- {<<: *arithmetic, name: add, op: add, kernel: "harness_kernels.cuda.arithmetic:add"}

- {<<: *arithmetic, name: multiply, op: multiply, kernel: "harness_kernels.cuda.arithmetic:multiply"}

- <<: *arithmetic
  name: add_per_column
  op: add
  kernel: harness_kernels.cuda.arithmetic:add
  inputs: {y: &column {shape: [batch, 1, positions]}}

- <<: *arithmetic
  name: add_per_feature
  op: add
  kernel: harness_kernels.cuda.arithmetic:add
  inputs: {y: &feature {shape: [features, 1]}}

- <<: *arithmetic
  name: multiply_per_column
  op: multiply
  kernel: harness_kernels.cuda.arithmetic:multiply
  inputs: {y: *column}

- <<: *arithmetic
  name: multiply_per_feature
  op: multiply
  kernel: harness_kernels.cuda.arithmetic:multiply
  inputs: {y: *feature}

- <<: *arithmetic
  name: divide_per_column
  op: divide
  kernel: harness_kernels.cuda.arithmetic:divide
  inputs: {y: *column}

- <<: *arithmetic
  name: divide_per_feature
  op: divide
  kernel: harness_kernels.cuda.arithmetic:divide
  inputs: {y: *feature}

- <<: *arithmetic
  name: multiply_add_per_column
  op: multiply_add
  kernel: harness_kernels.cuda.arithmetic:multiply_add
  inputs: {y: *column, z: *column}

- <<: *arithmetic
  name: multiply_add_per_feature
  op: multiply_add
  kernel: harness_kernels.cuda.arithmetic:multiply_add
  inputs: {y: *feature, z: *feature}

- <<: *arithmetic
  name: subtract_divide_per_column
  op: subtract_divide
  kernel: harness_kernels.cuda.arithmetic:subtract_divide
  inputs: {y: *column, z: *column}

- <<: *arithmetic
  name: subtract_divide_per_feature
  op: subtract_divide
  kernel: harness_kernels.cuda.arithmetic:subtract_divide
  inputs: {y: *feature, z: *feature}
