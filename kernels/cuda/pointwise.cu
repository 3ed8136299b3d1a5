// Elementwise kernels. Each is `pointwise` of one formula, which computes in float32 and is rounded once.
#include "column.cuh"

__device__ inline float operand(float scalar, Place) { return scalar; }

template <class T> __device__ float operand(const View<const T>& view, Place place) {
  return float(at(view, place));
}

// Operands are floats, or views already broadcast to the output's shape. `out` may be one of them.
template <auto Formula, class Out, class... Operand>
__global__ void pointwise(View<Out> out, Operand... operands) {
  for_each_place(out, [&](Place place) { at(out, place) = Out(Formula(operand(operands, place)...)); });
}

// The backward of broadcasting.
template <class Out> __global__ void sum_columns(View<const float> terms, View<Out> out) {
  Column column(terms);
  float total = column.sum([&](int64_t f) { return column(terms, f); });
  if (column.leads) column(out) = Out(total);
}

// NAME_dX is the gradient of operand X, from the upstream gradient and all the operands.
namespace formula {

__device__ float copy(float x) { return x; }

__device__ float add(float x, float y) { return x + y; }
__device__ float add_dx(float grad, float, float) { return grad; }
__device__ float add_dy(float grad, float, float) { return grad; }

__device__ float multiply(float x, float y) { return x * y; }
__device__ float multiply_dx(float grad, float, float y) { return grad * y; }
__device__ float multiply_dy(float grad, float x, float) { return grad * x; }

__device__ float divide(float x, float y) { return x / y; }
__device__ float divide_dx(float grad, float, float y) { return grad / y; }
__device__ float divide_dy(float grad, float x, float y) { return -grad * (x / y / y); }

__device__ float multiply_add(float x, float y, float z) { return x * y + z; }
__device__ float multiply_add_dx(float grad, float, float y, float) { return grad * y; }
__device__ float multiply_add_dy(float grad, float x, float, float) { return grad * x; }
__device__ float multiply_add_dz(float grad, float, float, float) { return grad; }

__device__ float subtract_divide(float x, float y, float z) { return (x - y) / z; }
__device__ float subtract_divide_dx(float grad, float, float, float z) { return grad / z; }
__device__ float subtract_divide_dy(float grad, float, float, float z) { return -grad / z; }
__device__ float subtract_divide_dz(float grad, float x, float y, float z) {
  return divide_dy(grad, x - y, z);
}

// Keeps x where y is true, else z.
__device__ float mask(float x, float y, float z) { return y ? x : z; }
__device__ float mask_dx(float grad, float, float y, float) { return y ? grad : 0; }

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative x.
constexpr float GELU_SLOPE = 1.5957691216057308f;  // 2 sqrt(2 / pi)
constexpr float GELU_CUBIC = 0.044715f;

__device__ float gelu_gate(float x) { return 1 / (1 + expf(-GELU_SLOPE * x * (1 + GELU_CUBIC * x * x))); }
__device__ float gelu(float x) { return x * gelu_gate(x); }

__device__ float gelu_dx(float grad, float x) {
  float gate = gelu_gate(x), bend = gate * gelu_gate(-x);
  return grad * (gate + (bend > 0 ? bend * x * GELU_SLOPE * (1 + 3 * GELU_CUBIC * x * x) : 0));
}

__device__ float layer_norm_weight_term(float grad, float x, float mean, float inverse_std) {
  return grad * ((x - mean) * inverse_std);
}

__device__ float penalize(float logit, float count, float temperature, float per_use, float if_used) {
  return logit / temperature - per_use * count - (count > 0 ? if_used : 0);
}

}  // namespace formula
