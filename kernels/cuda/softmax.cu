#include "column.cuh"

// `out` may be `x`: a thread overwrites only what it alone reads.
template <class T> __global__ void softmax_forward(View<const T> x, View<T> out) {
  Column column(x);
  auto input = [&](int64_t f) { return float(column(x, f)); };
  float peak = column.largest(input);
  // Summed in double, so that the step form, with its other block shape, rounds to the same total.
  float total = column.sum([&](int64_t f) { return double(expf(input(f) - peak)); });
  column.each([&](int64_t f) { column(out, f) = T(expf(input(f) - peak) / total); });
}

template <class T>
__global__ void softmax_backward(View<const T> out, View<const T> grad_out, View<T> grad_x) {
  Column column(out);
  auto probability = [&](int64_t f) { return float(column(out, f)); };
  auto grad = [&](int64_t f) { return float(column(grad_out, f)); };
  float expected = column.sum([&](int64_t f) { return probability(f) * grad(f); });
  column.each([&](int64_t f) { column(grad_x, f) = T(probability(f) * (grad(f) - expected)); });
}
