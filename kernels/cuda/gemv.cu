// Matrix-vector products. `matrix` is viewed as (batch, inputs, outputs), so each column is one dot product.
#include "column.cuh"

template <class T> __global__ void gemv(View<const T> matrix, View<const T, 2> x, View<T> out) {
  Column column(matrix);
  float dot = column.sum([&](int64_t i) { return float(column(matrix, i)) * float(x(column.batch, i)); });
  if (column.leads) column(out) = T(dot);
}

// Each thread keeps its share of the sum in a half2: two products an instruction, at a cost in accuracy.
__global__ void gemv_light(View<const __half> matrix, View<const __half, 2> x, View<__half> out) {
  Column column(matrix);
  const __half zero = __float2half(0);
  __half2 share = __half2half2(zero);
  for (int64_t i = 2 * threadIdx.y; i < column.features; i += 2 * blockDim.y) {
    bool paired = i + 1 < column.features;
    __half2 weights = __halves2half2(column(matrix, i), paired ? column(matrix, i + 1) : zero);
    __half2 inputs = __halves2half2(x(column.batch, i), paired ? x(column.batch, i + 1) : zero);
    share = __hfma2(weights, inputs, share);
  }
  float dot = Column::sum_threads(__low2float(share) + __high2float(share));
  if (column.leads) column(out) = __float2half(dot);
}

__global__ void gemv_int8(View<const int8_t> matrix, View<const __half, 2> matrix_scales,
                          View<const int8_t, 2> x, View<const __half, 1> x_scales, View<__half> out) {
  Column column(matrix);
  int64_t dot = column.sum([&](int64_t i) { return int64_t(column(matrix, i) * x(column.batch, i)); });
  if (!column.leads) return;
  float scale = float(matrix_scales(column.batch, column.position)) * float(x_scales(column.batch));
  column(out) = __float2half(float(dot) * scale);
}
