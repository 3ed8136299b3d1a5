#include <assert.h>

#include "view.cuh"

template <class T>
__global__ void embedding_forward(View<const int32_t, 2> ids, View<const T, 2> weight, View<T> out) {
  for_each_place(out, [&](Place place) {
    int32_t id = ids(place.batch, place.position);
    assert(0 <= id && id < weight.size[0]);
    at(out, place) = weight(id, place.feature);
  });
}

// One block a token, in order of id. The first block of each run of equal ids sums the whole run, so
// repeated ids need no atomics and the result is the same every time.
template <class T>
__global__ void embedding_backward(View<const int32_t, 1> sorted_ids, View<const int64_t, 1> tokens,
                                   View<const T> grad_out, View<T, 2> grad_weight) {
  int64_t first = blockIdx.x, positions = grad_out.size[2];
  int32_t id = sorted_ids(first);
  if (first > 0 && sorted_ids(first - 1) == id) return;
  for (int64_t feature = threadIdx.x; feature < grad_out.size[1]; feature += blockDim.x) {
    float total = 0;
    for (int64_t i = first; i < sorted_ids.size[0] && sorted_ids(i) == id; ++i)
      total += float(grad_out(tokens(i) / positions, feature, tokens(i) % positions));
    grad_weight(id, feature) = T(total);
  }
}
