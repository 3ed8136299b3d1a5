// RMSNorm and an interleaved rotation in one pass over each row. Views are (rows, width, 1).
#include <cuda_fp8.h>

#include "column.cuh"

template <class T, class Out>
__global__ void rms_norm_rope(View<const T> x, View<const T, 1> weight, View<const T> cos, View<const T> sin,
                              float eps, View<Out> out) {
  extern __shared__ __align__(16) unsigned char staging[];
  T* staged = reinterpret_cast<T*>(staging);
  Column row(x);
  // The reduction's barrier also publishes the staged row to the threads that rotate its pairs.
  float squares = row.sum([&](int64_t i) {
    staged[i] = row(x, i);
    return float(staged[i]) * float(staged[i]);
  });
  float scale = rsqrtf(squares / x.size[1] + eps);
  auto normed = [&](int64_t i) { return float(staged[i]) * scale * (weight.data ? float(weight(i)) : 1); };
  row.each([&](int64_t i) {
    float partner = i % 2 ? normed(i - 1) : -normed(i + 1);
    row(out, i) = Out(normed(i) * float(row(cos, i)) + partner * float(row(sin, i)));  // fp8 saturates
  });
}
