#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

// Scales each row of a dense matrix to length `radius`. One block a row, of whole warps.
template <class T> __global__ void normalize_rows(const T* x, T* out, int64_t hidden, float radius) {
  __shared__ float of_warp[32];
  x += blockIdx.x * hidden;
  out += blockIdx.x * hidden;

  float squares = 0;
  for (int64_t i = threadIdx.x; i < hidden; i += blockDim.x) squares += float(x[i]) * float(x[i]);
  for (int distance = 16; distance > 0; distance /= 2) squares += __shfl_down_sync(~0u, squares, distance);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = squares;
  __syncthreads();

  float total = 0;
  for (int warp = 0; warp < blockDim.x / 32; ++warp) total += of_warp[warp];
  float scale = radius * rsqrtf(total);
  for (int64_t i = threadIdx.x; i < hidden; i += blockDim.x) out[i] = T(float(x[i]) * scale);
}
