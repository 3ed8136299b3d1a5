// T5's relative position bias. The output is (heads, keys, queries), for queries from `first_query` on.
#include "column.cuh"

// Half of a direction's buckets hold one distance each. The rest widen geometrically up to max_distance.
__device__ inline int bucket_of(int64_t key, int64_t query, int buckets, int max_distance,
                                bool bidirectional) {
  int per_direction = bidirectional ? buckets / 2 : buckets;
  int first = bidirectional && key > query ? per_direction : 0;
  int64_t distance = key <= query ? query - key : bidirectional ? key - query : 0;
  int exact = per_direction / 2;
  if (distance < exact) return first + distance;
  double growth = log(double(distance) / exact) / log(double(max_distance) / exact);
  // A distance on a boundary belongs to the upper bucket, however the logarithms round.
  double wide = growth * (per_direction - exact) + 1e-11;
  return first + int(fmin(exact + wide, per_direction - 1.0));
}

__global__ void assign_buckets(View<int32_t> bucket, int64_t first_query, int buckets, int max_distance,
                               bool bidirectional) {
  for_each_place(bucket, [&](Place place) {
    at(bucket, place) =
        bucket_of(place.feature, first_query + place.position, buckets, max_distance, bidirectional);
  });
}

template <class T>
__global__ void position_bias_forward(View<const T, 2> table, View<const int32_t> bucket, View<T> out) {
  for_each_place(out, [&](Place place) {
    at(out, place) = table(place.batch, bucket(0, place.feature, place.position));
  });
}

// Views are (heads, keys * queries, buckets): each column sums the pairs that fall into its bucket.
template <class T>
__global__ void position_bias_backward(View<const T> grad_out, View<const int32_t, 1> bucket,
                                       View<T> grad_table) {
  Column column(grad_out);
  float total = column.sum(
      [&](int64_t pair) { return bucket(pair) == column.position ? float(column(grad_out, pair)) : 0.0f; });
  if (column.leads) column(grad_table) = T(total);
}
