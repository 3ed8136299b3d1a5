// Layer norm over the middle axis. `weight` and `bias` may be null, and so may `mean`, for RMSNorm.
#include "column.cuh"

template <class T> __device__ float value_or(const View<const T, 1>& vector, int64_t feature, float absent) {
  return vector.data ? float(vector(feature)) : absent;
}

// The statistics are summed in double. Rounded to float they then no longer depend on the block's shape,
// so decoding one position gives the bits that the whole sequence would.
template <class T>
__global__ void layer_norm_forward(View<const T> x, View<const T, 1> weight, View<const T, 1> bias, float eps,
                                   View<T> out, View<float> mean, View<float> inverse_std) {
  Column column(x);
  auto input = [&](int64_t f) { return float(column(x, f)); };
  float center = mean.data ? column.sum([&](int64_t f) { return double(input(f)); }) / x.size[1] : 0;
  double squares = column.sum([&](int64_t f) { return double(input(f) - center) * (input(f) - center); });
  float scale = 1 / sqrt(squares / x.size[1] + eps);
  column.each([&](int64_t f) {
    column(out, f) = T((input(f) - center) * scale * value_or(weight, f, 1) + value_or(bias, f, 0));
  });
  if (column.leads) {
    if (mean.data) column(mean) = center;
    column(inverse_std) = scale;
  }
}

template <class T>
__global__ void layer_norm_backward(View<const T> x, View<const T, 1> weight, View<const float> mean,
                                    View<const float> inverse_std, View<const T> grad_out, View<T> grad_x) {
  Column column(x);
  float center = column.features && mean.data ? column(mean) : 0;
  float scale = column.features ? column(inverse_std) : 0;
  auto normed = [&](int64_t f) { return (float(column(x, f)) - center) * scale; };
  auto grad = [&](int64_t f) { return float(column(grad_out, f)) * value_or(weight, f, 1); };
  float shift = mean.data ? column.sum(grad) / x.size[1] : 0;
  float slope = column.sum([&](int64_t f) { return grad(f) * normed(f); }) / x.size[1];
  column.each([&](int64_t f) { column(grad_x, f) = T(scale * (grad(f) - shift - slope * normed(f))); });
}
