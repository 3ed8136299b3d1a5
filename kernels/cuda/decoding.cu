#include "view.cuh"

// Sets the flag and never clears it, so that one flag can watch many tensors.
template <class T> __global__ void has_nan_inf(View<const T> x, bool* flag) {
  bool found = false;
  for_each_place(x, [&](Place place) { found |= !isfinite(float(at(x, place))); });
  if (__syncthreads_or(found) && threadIdx.x == 0) *flag = true;
}

__global__ void add_to_slot(int32_t* slot, int32_t amount) { atomicAdd(slot, amount); }
