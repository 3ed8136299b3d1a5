// Stands in for the headers of c10/cuda and ATen/cuda. Code that includes none of them does not get it.
#pragma once

#include <ATen/ceil_div.h>

#define C10_CUDA_CHECK(...)                                                                           \
  do {                                                                                                \
    cudaError_t extension_error = (__VA_ARGS__);                                                      \
    TORCH_CHECK(extension_error == cudaSuccess, "CUDA error: ", cudaGetErrorString(extension_error)); \
  } while (0)
#define AT_CUDA_CHECK C10_CUDA_CHECK
#define C10_CUDA_CHECK_WARN(...) (void)(__VA_ARGS__)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())

namespace c10::cuda {

struct CUDAStream {
  cudaStream_t handle = nullptr;
  operator cudaStream_t() const { return handle; }
  cudaStream_t stream() const { return handle; }
  DeviceIndex device_index() const { return 0; }
  Device device() const { return kCPU; }
  StreamId id() const { return 0; }
  bool query() const { return true; }
  void synchronize() const { cudaStreamSynchronize(handle); }
};

inline CUDAStream getCurrentCUDAStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getDefaultCUDAStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getStreamFromPool(bool = false, DeviceIndex = -1) { return {extension::side_stream}; }
inline void setCurrentCUDAStream(CUDAStream) {}
inline DeviceIndex current_device() { return 0; }
inline DeviceIndex device_count() { return 1; }
inline void set_device(DeviceIndex) {}
inline void device_synchronize() { cudaDeviceSynchronize(); }
inline void stream_synchronize(cudaStream_t stream) { cudaStreamSynchronize(stream); }

}  // namespace c10::cuda

namespace at::cuda {

using namespace c10::cuda;
inline cudaDeviceProp* getCurrentDeviceProperties() { return &extension::h100; }
inline cudaDeviceProp* getDeviceProperties(c10::DeviceIndex) { return &extension::h100; }
inline int warp_size() { return extension::h100.warpSize; }
inline bool is_available() { return true; }

}  // namespace at::cuda
