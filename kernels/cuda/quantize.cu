#include "column.cuh"

// The scale is rounded before it divides, so that codes times the stored scale come closest to x.
__global__ void quantize_columns(View<const __half> x, View<int8_t> codes, View<__half> scales) {
  Column column(x);
  float peak = column.largest([&](int64_t f) { return fabsf(float(column(x, f))); });
  __half scale = __float2half_rn(peak / 127);
  float divisor = float(scale) == 0 ? 1 : float(scale);
  column.each([&](int64_t f) {
    column(codes, f) = max(-127, min(127, __float2int_rn(float(column(x, f)) / divisor)));
  });
  if (column.leads) column(scales) = scale;
}
