// Reductions over the middle axis. A block takes blockDim.x neighbouring columns, a power of two up to
// 32, and its blockDim.y rows of threads share out the features. launch.py's over_columns sets that up.
#pragma once

#include "view.cuh"

constexpr int WARP = 32;
constexpr int COLUMN_THREADS = 256;

struct Column {
  int64_t batch, position;
  int64_t features;  // 0 past the last column: such threads only keep the block's barriers whole
  bool leads;        // one thread of each column, to store what was reduced

  template <class T> __device__ explicit Column(const View<T>& view) {
    int64_t tiles = (view.size[2] + blockDim.x - 1) / blockDim.x;
    batch = blockIdx.x / tiles;
    position = blockIdx.x % tiles * blockDim.x + threadIdx.x;
    leads = position < view.size[2] && threadIdx.y == 0;
    features = position < view.size[2] ? view.size[1] : 0;
  }

  template <class T> __device__ T& operator()(const View<T>& view, int64_t feature = 0) const {
    return view(batch, feature, position);
  }

  template <class Visit> __device__ void each(Visit visit) const {
    for (int64_t feature = threadIdx.y; feature < features; feature += blockDim.y) visit(feature);
  }

  template <class Term> __device__ auto sum(Term term) const {
    decltype(term(0)) total = 0;
    each([&](int64_t feature) { total += term(feature); });
    return sum_threads(total);
  }

  // A NaN wins, as it does in torch.
  template <class Term> __device__ float largest(Term term) const {
    auto larger = [](float a, float b) { return a > b || isnan(a) ? a : b; };
    float peak = -INFINITY;
    each([&](int64_t feature) { peak = larger(peak, term(feature)); });
    return combine_threads(peak, larger);
  }

  template <class V> __device__ static V sum_threads(V value) {
    return combine_threads(value, [](V a, V b) { return a + b; });
  }

  // Every thread of a column gets the result.
  template <class V, class Combine> __device__ static V combine_threads(V value, Combine combine) {
    constexpr int warps = COLUMN_THREADS / WARP;
    __shared__ V of_warp[warps][WARP];
    int thread = threadIdx.y * blockDim.x + threadIdx.x;
    for (int distance = blockDim.x; distance < WARP; distance *= 2)
      value = combine(value, __shfl_xor_sync(~0u, value, distance));
    if (thread % WARP < blockDim.x) of_warp[thread / WARP][threadIdx.x] = value;
    __syncthreads();
    value = of_warp[0][threadIdx.x];
    for (int warp = 1; warp < warps; ++warp) value = combine(value, of_warp[warp][threadIdx.x]);
    __syncthreads();  // the next reduction writes of_warp again
    return value;
  }
};
