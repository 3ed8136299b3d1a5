#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>
#include <stdint.h>

// A tensor with any strides. The launcher fills it from a torch tensor; None leaves `data` null.
template <class T, int Rank = 3> struct View {
  T* data;
  int64_t size[Rank], stride[Rank];

  template <class... Index> __device__ T& operator()(Index... index) const {
    static_assert(sizeof...(Index) == Rank, "one index for each axis");
    int64_t offset = 0;
    int axis = 0;
    ((offset += index * stride[axis++]), ...);
    return data[offset];
  }

  __device__ int64_t count() const {
    int64_t elements = 1;
    for (int axis = 0; axis < Rank; ++axis) elements *= size[axis];
    return elements;
  }
};

struct Place {
  int64_t batch, feature, position;
};

// Shares the elements of a three-axis view among the threads of a grid of any size.
template <class T, class Visit> __device__ void for_each_place(const View<T>& view, Visit visit) {
  int64_t step = int64_t(gridDim.x) * blockDim.x;
  for (int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < view.count(); i += step) {
    int64_t row = i / view.size[2];
    visit(Place{row / view.size[1], row % view.size[1], i % view.size[2]});
  }
}

template <class T> __device__ T& at(const View<T>& view, Place place) {
  return view(place.batch, place.feature, place.position);
}
