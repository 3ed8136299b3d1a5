// Kernels in the styles that people write, none of them with the unrounded form in mind.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace cg = cooperative_groups;

#define FLOAT4(value) (reinterpret_cast<float4*>(&(value))[0])
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#ifndef EPSILON
#define EPSILON 1e-5f
#endif

template <typename T> __device__ __forceinline__ float to_float(T x) { return static_cast<float>(x); }
template <> __device__ __forceinline__ float to_float<half>(half x) { return __half2float(x); }

template <typename T> __device__ T from_float(float x) {
  if constexpr (std::is_same_v<T, half>) return __float2half_rn(x);
  else if constexpr (std::is_same<T, __nv_bfloat16>::value) return __float2bfloat16(x);
  else return x;
}

template <typename T, int N> struct alignas(sizeof(T) * N) Pack {
  T values[N];
  __device__ T& operator[](int i) { return values[i]; }
};

struct Welford {
  float mean = 0.f, m2 = 0.f;
  int count = 0;

  __device__ void merge(const Welford& other) {
    int total = count + other.count;
    float delta = other.mean - mean, share = total == 0 ? 0 : (float)other.count / total;
    mean += delta * share;
    m2 += other.m2 + delta * delta * count * share;
    count = total;
  }
};

// One warp a row.
template <typename T>
__global__ void __launch_bounds__(32) layer_norm(const T* __restrict__ x, T* __restrict__ out, int n) {
  constexpr int WIDTH = 16 / sizeof(T);
  using Vector = Pack<T, WIDTH>;
  extern __shared__ __align__(16) char memory[];
  T* row = reinterpret_cast<T*>(memory);
  float* statistics = (float*)(memory + n * sizeof(T));
  assert(reinterpret_cast<uintptr_t>(x) % 16 == 0 && n % WIDTH == 0);

  Welford own;
  for (int i = threadIdx.x; i < n / WIDTH; i += blockDim.x) {
    Vector pack = ((const Vector*)(x + (size_t)blockIdx.x * n))[i];
    *reinterpret_cast<Vector*>(row + i * WIDTH) = pack;
#pragma unroll
    for (int j = 0; j < WIDTH; j++) own.merge({to_float(pack[j]), 0, 1});
  }
  for (int by = 16; by; by >>= 1)
    own.merge({__shfl_down_sync(~0u, own.mean, by), __shfl_down_sync(~0u, own.m2, by),
               __shfl_down_sync(~0u, own.count, by)});
  if (threadIdx.x == 0) statistics[0] = own.mean, statistics[1] = rsqrtf(max(own.m2 / n, 0.0f) + EPSILON);
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x)
    out[blockIdx.x * n + i] = from_float<T>((to_float(row[i]) - statistics[0]) * statistics[1]);
}

__device__ void warp_sum(volatile float* partial, int t) {
  for (int by = 32; by > 0; by /= 2) partial[t] += partial[t + by];
}

// 64 threads a row.
extern "C" __global__ void softmax(const float* x, float* out, int n) {
  extern __shared__ float partial[];
  __shared__ float peaks[2];
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const int t = threadIdx.x;
  x += blockIdx.x * n, out += blockIdx.x * n;

  float peak = std::numeric_limits<float>::lowest();
  for (int i = t; i < n + 64; i += 64) peak = std::max(peak, i < n ? __ldg(&x[i]) : -FLT_MAX);
  peak = cg::reduce(warp, peak, cg::greater<float>());
  if (warp.thread_rank() == 0) peaks[t / 32] = peak;
  __syncthreads();
  peak = MAX(MAX(peaks[0], peaks[1]), -INFINITY);

  float sum = 0;
  for (int i = t; i < n; i += 64) sum += out[i] = i % 2 ? __expf(x[i] - peak) : std::exp(x[i] - peak);
  partial[t] = sum;
  __syncthreads();
  if (t < 32) warp_sum(partial, t);
  __syncthreads();
  for (int i = t; i < n; i += 64) out[i] = __fdividef(out[i], partial[0]);
}

// Square matrices, with a block of (TILE / 4, TILE).
template <int TILE> __global__ void matmul(float* a, float* b, float* c, int n) {
  __shared__ __align__(16) float tile_a[TILE][TILE], tile_b[TILE][TILE];
  int row = blockIdx.y * TILE + threadIdx.y, inner = threadIdx.x * 4, column = blockIdx.x * TILE + inner;
  union {
    float4 vector;
    float lanes[4];
  } sum = {make_float4(0, 0.f, 0.0, 0)};
  for (int first = 0; first < n; first += TILE) {
    FLOAT4(tile_a[threadIdx.y][inner]) = FLOAT4(a[row * n + first + inner]);
    (float4&)tile_b[threadIdx.y][inner] = *(float4*)&b[(first + threadIdx.y) * n + column];
    __syncthreads();
    for (int k = 0; k < TILE; ++k)
      for (int j = 0; j < sizeof(sum.lanes) / sizeof(float); ++j)
        sum.lanes[j] = fmaf(tile_a[threadIdx.y][k], tile_b[k][inner + j], sum.lanes[j]);
    __syncthreads();
  }
  memcpy(c + row * n + column, &sum.vector, sizeof(float4));
}

__global__ void dot(const half* x, const half2* y, float* out, int pairs) {
  half2 sum = __float2half2_rn(0.f);
  for (int i = threadIdx.x; i < pairs; i += 32) sum = __hfma2(((const half2*)x)[i], y[i], sum);
  for (int by = 16; by; by /= 2) sum += __shfl_xor_sync(0xffffffff, sum, by);
  float2 halves = __half22float2(sum);
  if (threadIdx.x < 2) atomicAdd(out, threadIdx.x ? halves.x : halves.y);
}

// No other kernel here reaches this one, so it costs them nothing.
__global__ void sign_bit(float* x) {
  union {
    float value;
    int bits;
  } pun = {*x};
  *x = pun.bits < 0;
}
