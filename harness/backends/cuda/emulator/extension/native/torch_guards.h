// Stands in for c10/cuda/CUDAGuard.h. There is one device, and one stream.
#pragma once

namespace c10::cuda {

struct CUDAGuard {
  template <class... Any> CUDAGuard(const Any&...) {}
  void set_device(Device) {}
  void set_index(DeviceIndex) {}
};
using OptionalCUDAGuard = CUDAGuard;
using CUDAStreamGuard = CUDAGuard;
using OptionalCUDAStreamGuard = CUDAGuard;

}  // namespace c10::cuda
