// The ways in which host code commonly reaches its kernels.
#include <ATen/AccumulateType.h>
#include <ATen/cuda/CUDAContext.h>
#include <cooperative_groups.h>
#include <cublas_v2.h>

#include <algorithm>
#include <vector>

#include "ops.h"

namespace cg = cooperative_groups;

#define DEVICE_INLINE __device__ __forceinline__
#define LAUNCH(kernel, n, ...) kernel<<<((n) + kThreads - 1) / kThreads, kThreads>>>(__VA_ARGS__)

namespace {

DEVICE_INLINE int64_t thread_id() { return blockIdx.x * int64_t(blockDim.x) + threadIdx.x; }

template <typename T> __global__ void add_rows(const T* x, T* sums, int64_t count, int64_t width) {
  if (thread_id() < count) atomicAdd(sums + thread_id() % width, x[thread_id()]);
}

}  // namespace

torch::Tensor column_sums(torch::Tensor x) {
  TORCH_CHECK(x.type().is_cuda() && x.device().type() == torch::kCUDA, "x must be on the GPU");
  if (x.is_cpu() || x.device().type() == at::DeviceType::CPU) return x;
  auto sums = torch::empty({x.size(1)}, torch::dtype(torch::kFloat32).device(torch::kCUDA));
  C10_CUDA_CHECK(cudaMemset(sums.data_ptr(), 0, sums.nbytes()));
  LAUNCH(add_rows, x.numel(), x.contiguous().data_ptr<float>(), (float*)sums.data_ptr(), x.numel(),
         x.size(1));
  return sums;
}

__constant__ float terms[3];

struct Span {
  const float* in;
  float* out;
  int count;

  static Span of(const torch::Tensor& in, std::vector<torch::Tensor>& outs) {
    return {in.const_data_ptr<float>(), outs.back().mutable_data_ptr<float>(), int(in.numel())};
  }
  __device__ bool holds(int i) const { return i < count; }
};

extern "C" __global__ void evaluate(Span span) {
  if (int i = thread_id(); span.holds(i))
    span.out[i] = terms[0] + span.in[i] * (terms[1] + span.in[i] * terms[2]);
}

torch::Tensor polynomial(torch::Tensor x, std::vector<float> coefficients, int64_t extra) {
  std::vector<torch::Tensor> outs = {torch::empty_like(x)};
  cudaMemcpyToSymbol(terms, coefficients.data(), (3 + extra) * sizeof(float));
  LAUNCH(evaluate, x.numel(), Span::of(x, outs));
  return outs[0];
}

template <typename scalar_t>
__global__ void transpose(const torch::PackedTensorAccessor32<scalar_t, 2, torch::RestrictPtrTraits> x,
                          torch::PackedTensorAccessor64<scalar_t, 2> out, int /* unused */) {
  __shared__ scalar_t tile[8][9];
  int row = blockIdx.y * 8, column = blockIdx.x * 8;
  if (row + threadIdx.y < x.size(0) && column + threadIdx.x < x.size(1))
    tile[threadIdx.y][threadIdx.x] = x[row + threadIdx.y][column + threadIdx.x];
  cg::this_thread_block().sync();
  if (column + threadIdx.y < out.size(0) && row + threadIdx.x < out.size(1))
    out[column + threadIdx.y][row + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

torch::Tensor transposed(torch::Tensor x) {
  auto out = x.new_empty({x.size(1), x.size(0)});
  const dim3 grid((x.size(1) + 7) / 8, (x.size(0) + 7) / 8);
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "transposed", ([&] {
    transpose<scalar_t><<<grid, dim3(8, 8)>>>(x.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>(),
                                              out.packed_accessor64<scalar_t, 2>(), 0);
  }));
  return out;
}

__global__ void step(const float* x, float* mean, int width) {
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += warpSize) sum += x[blockIdx.x * width + i];
  for (int offset = 16; offset; offset /= 2) sum += __shfl_down_sync(0xffffffff, sum, offset);
  if (threadIdx.x == 0) mean[blockIdx.x] = sum / width;
}

__global__ void step(const float* x, const float* mean, float* out, int width) {
  if (thread_id() < width) out[thread_id()] = x[thread_id()] - *mean;
}

torch::Tensor centred(torch::Tensor x, bool writes_scratch) {
  auto out = torch::empty_like(x);
  const int rows = x.size(0), width = x.size(1);
  const float* first = x.data_ptr<float>();
  float *means, *results = out.data_ptr<float>();
  cudaMalloc(&means, rows * sizeof(float));
  if (writes_scratch) step<<<rows, 32>>>(first, means, width);
  for (int row = 0; row < rows; ++row)
    LAUNCH(step, width, first + row * width, means + row, results + row * width, width);
  torch::cuda::synchronize();
  cudaFree(means);
  return out;
}

namespace activations {

enum class Kind { Identity, Leaky };

template <Kind kind, typename T> struct Activation {
  T slope;
  DEVICE_INLINE T operator()(T x) const {
    if constexpr (kind == Kind::Identity) return x;
    return std::max(x, T(0)) + slope * std::min<T>(x, 0);
  }
};

template <typename T, Kind kind, bool kChecks = true>
__global__ void apply(const T* x, T* out, at::acc_type<T, true> slope, size_t count) {
  using Wide = at::acc_type<T, true>;
  if (kChecks && thread_id() >= count) return;
  T value = __ldg(x + thread_id());
  out[thread_id()] = value > 0 ? T(max(value, 0.0f) * 1) : T(Activation<kind, Wide>{slope}(value));
}

}  // namespace activations

torch::Tensor activated(torch::Tensor x, double slope) {
  using namespace activations;
  auto out = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES_AND(at::ScalarType::Half, x.scalar_type(), "activated", [&] {
    auto kernel = apply<scalar_t, Kind::Leaky>;
    LAUNCH(kernel, x.numel(), x.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), slope, x.numel());
  });
  return out;
}

__global__ void __launch_bounds__(256, 2) twice(const float* x, float* out, int count) {
  for (int i = thread_id(); i < count; i += blockDim.x * gridDim.x) out[i] = 2 * x[i];
}

torch::Tensor doubled(torch::Tensor x, int64_t threads, int64_t shared_bytes, int64_t skipped) {
  TORCH_CHECK(x.dim() == 2, "x has ", x.dim(), " axes");
  auto out = torch::empty(x.sizes(), x.options());
  twice<<<min(x.size(0), 2L), threads, shared_bytes>>>(x.data_ptr<float>(), out.data_ptr<float>(),
                                                       x.numel() - skipped);
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return out;
}

torch::Tensor doubled_at(torch::Tensor out, int64_t address) {
  LAUNCH(twice, out.numel(), reinterpret_cast<const float*>(address), out.data_ptr<float>(), out.numel());
  return out;
}

torch::Tensor gram(torch::Tensor x, int64_t leading) {
  const int rows = x.size(0);
  const float one = 1, zero = 0;
  auto out = x.new_empty({rows, rows});
  const float* in = x.data_ptr<float>();
  cublasSgemm(at::cuda::getCurrentCUDABlasHandle(), CUBLAS_OP_T, CUBLAS_OP_N, rows, rows, x.size(1), &one, in,
              leading, in, leading, &zero, out.data_ptr<float>(), rows);
  return out;
}

__global__ void with_ptx(float* x) { asm volatile("ex2.approx.f32 %0, %0;" : "+f"(x[0])); }

torch::Tensor with_inline_ptx(torch::Tensor x) {
  auto out = x.clone();
  with_ptx<<<1, 1>>>(out.data_ptr<float>());
  return out;
}
