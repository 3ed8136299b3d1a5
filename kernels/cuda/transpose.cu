#include "view.cuh"

constexpr int TILE = 32;

// A tile passes through shared memory, so that both the reads and the writes run along rows.
template <class T> __global__ void transpose(View<const T> x, View<T> out) {
  __shared__ T tile[TILE][TILE + 1];  // the padding spreads a column over the banks
  int64_t rows = x.size[1], columns = x.size[2];
  int64_t down = (rows + TILE - 1) / TILE, across = (columns + TILE - 1) / TILE;
  int64_t batch = blockIdx.x / (down * across);
  int64_t top = blockIdx.x / across % down * TILE, left = blockIdx.x % across * TILE;
  int lane = threadIdx.x;
  for (int i = threadIdx.y; i < TILE; i += blockDim.y)
    if (top + i < rows && left + lane < columns) tile[i][lane] = x(batch, top + i, left + lane);
  __syncthreads();
  for (int i = threadIdx.y; i < TILE; i += blockDim.y)
    if (left + i < columns && top + lane < rows) out(batch, left + i, top + lane) = tile[lane][i];
}
