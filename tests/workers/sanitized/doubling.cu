// Each kernel doubles 64 floats. The faults leave the values right, so only a sanitizer can see them.
__global__ void doubled(const float* x, float* out, const float* spare, int fault) {
  __shared__ float staged[64];
  int t = threadIdx.x;
  float ignored = 0;
  if (fault == 1) ignored = x[t + 1];
  if (fault == 2) ignored = spare[t];
  if (fault == 4) ignored = __ldg(x + t + 1);
  staged[t] = x[t];
  if (fault != 3) __syncthreads();
  ignored += staged[63 - t];
  out[t] = fmaxf(2 * x[t], -fabsf(ignored) - 1e30f);
}

#ifndef __CUDACC_RTC__
extern "C" void launch(const float* x, float* out, const float* spare, int fault) {
  doubled<<<1, 64>>>(x, out, spare, fault);
}
#endif
