// CUDA's runtime calls. Work is done when its call returns, so streams and events only tell observers.
#pragma once

#define EXTENSION_CALL(name, parameters, ...) \
  extern "C" inline cudaError_t name parameters { return __VA_ARGS__, cudaSuccess; }
#define EXTENSION_NOTHING(name, ...) EXTENSION_CALL(name, (__VA_ARGS__), 0)

namespace extension {

inline void allocate(void** to, size_t bytes) { *to = (void*)call("allocate", "(K)", bytes); }
inline void release(void* address) { call("release", "(K)", address); }
inline void fill(void* to, int byte, size_t bytes) { call("fill", "(KiK)", to, byte & 0xff, bytes); }
inline void copy(void* to, const void* from, size_t bytes) { call("copy", "(KKK)", to, from, bytes); }

inline void* in_symbol(const void* symbol, size_t offset, size_t bytes) {
  return (void*)call("in_symbol", "(KKK)", symbol, offset, bytes);
}

inline cudaDeviceProp h100 = [] {
  cudaDeviceProp device = {"NVIDIA H100 80GB HBM3"};
  device.major = 9;
  device.multiProcessorCount = 132;
  device.warpSize = 32;
  device.totalGlobalMem = size_t(80) << 30;
  device.totalConstMem = 64 << 10;
  device.l2CacheSize = 50 << 20;
  device.sharedMemPerBlock = 48 << 10;
  device.sharedMemPerBlockOptin = 227 << 10;
  device.sharedMemPerMultiprocessor = 228 << 10;
  device.regsPerBlock = device.regsPerMultiprocessor = 65536;
  device.maxBlocksPerMultiProcessor = 32;
  device.maxThreadsPerMultiProcessor = 2048;
  device.maxThreadsPerBlock = device.maxThreadsDim[0] = device.maxThreadsDim[1] = 1024;
  device.maxThreadsDim[2] = 64;
  device.maxGridSize[0] = INT_MAX;
  device.maxGridSize[1] = device.maxGridSize[2] = 65535;
  return device;
}();

inline int attribute(cudaDeviceAttr which) {
  switch (which) {
    case cudaDevAttrComputeCapabilityMajor: return h100.major;
    case cudaDevAttrComputeCapabilityMinor: return h100.minor;
    case cudaDevAttrMultiProcessorCount: return h100.multiProcessorCount;
    case cudaDevAttrWarpSize: return h100.warpSize;
    case cudaDevAttrL2CacheSize: return h100.l2CacheSize;
    case cudaDevAttrMaxSharedMemoryPerBlock: return h100.sharedMemPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return h100.sharedMemPerBlockOptin;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return h100.sharedMemPerMultiprocessor;
    case cudaDevAttrMaxThreadsPerBlock: return h100.maxThreadsPerBlock;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return h100.maxThreadsPerMultiProcessor;
    case cudaDevAttrMaxGridDimX: return h100.maxGridSize[0];
    case cudaDevAttrMaxGridDimY: return h100.maxGridSize[1];
    case cudaDevAttrMaxGridDimZ: return h100.maxGridSize[2];
    default: return call("refuse", "(s)", ("device attribute " + std::to_string(which)).c_str());
  }
}

}  // namespace extension

extern "C" inline cudaError_t cudaPeekAtLastError() { return extension::last_error; }
extern "C" inline cudaError_t cudaGetLastError() { return std::exchange(extension::last_error, cudaSuccess); }
extern "C" inline const char* cudaGetErrorString(cudaError_t error) {
  return error ? "invalid configuration argument" : "no error";
}
extern "C" inline const char* cudaGetErrorName(cudaError_t error) {
  return error ? "cudaErrorInvalidConfiguration" : "cudaSuccess";
}

EXTENSION_CALL(cudaMalloc, (void** to, size_t bytes), extension::allocate(to, bytes))
EXTENSION_CALL(cudaMallocAsync, (void** to, size_t bytes, cudaStream_t), extension::allocate(to, bytes))
EXTENSION_CALL(cudaMallocManaged, (void** to, size_t bytes, unsigned), extension::allocate(to, bytes))
EXTENSION_CALL(cudaMallocHost, (void** to, size_t bytes), extension::allocate(to, bytes))
EXTENSION_CALL(cudaFree, (void* address), extension::release(address))
EXTENSION_CALL(cudaFreeAsync, (void* address, cudaStream_t), extension::release(address))
EXTENSION_CALL(cudaFreeHost, (void* address), extension::release(address))
EXTENSION_CALL(cudaMemset, (void* to, int byte, size_t bytes), extension::fill(to, byte, bytes))
EXTENSION_CALL(cudaMemsetAsync, (void* to, int byte, size_t bytes, cudaStream_t),
               extension::fill(to, byte, bytes))
EXTENSION_CALL(cudaMemcpy, (void* to, const void* from, size_t bytes, cudaMemcpyKind),
               extension::copy(to, from, bytes))
EXTENSION_CALL(cudaMemcpyAsync, (void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t),
               extension::copy(to, from, bytes))
EXTENSION_CALL(cudaMemcpyToSymbol,
               (const void* to, const void* from, size_t bytes, size_t offset, cudaMemcpyKind),
               extension::copy(extension::in_symbol(to, offset, bytes), from, bytes))
EXTENSION_CALL(cudaMemcpyFromSymbol,
               (void* to, const void* from, size_t bytes, size_t offset, cudaMemcpyKind),
               extension::copy(to, extension::in_symbol(from, offset, bytes), bytes))

EXTENSION_CALL(cudaGetDevice, (int* index), *index = 0)
EXTENSION_CALL(cudaGetDeviceCount, (int* count), *count = 1)
EXTENSION_CALL(cudaGetDeviceProperties, (cudaDeviceProp * to, int), *to = extension::h100)
EXTENSION_CALL(cudaDeviceGetAttribute, (int* to, cudaDeviceAttr which, int),
               *to = extension::attribute(which))
EXTENSION_CALL(cudaMemGetInfo, (size_t * free, size_t* total),
               *free = *total = extension::h100.totalGlobalMem)
EXTENSION_CALL(cudaStreamCreate, (cudaStream_t * stream), *stream = nullptr)
EXTENSION_CALL(cudaStreamCreateWithFlags, (cudaStream_t * stream, unsigned flags),
               *stream = flags & cudaStreamNonBlocking ? extension::side_stream : nullptr)
EXTENSION_CALL(cudaEventCreate, (cudaEvent_t * event), *event = nullptr)
EXTENSION_CALL(cudaEventCreateWithFlags, (cudaEvent_t * event, unsigned), *event = nullptr)
EXTENSION_CALL(cudaEventElapsedTime, (float* milliseconds, cudaEvent_t, cudaEvent_t), *milliseconds = 1)
EXTENSION_NOTHING(cudaSetDevice, int)
EXTENSION_CALL(cudaDeviceSynchronize, (), extension::tell("wait"))
EXTENSION_NOTHING(cudaDeviceSetCacheConfig, cudaFuncCache)
EXTENSION_CALL(cudaStreamSynchronize, (cudaStream_t stream), extension::tell("wait", stream))
EXTENSION_CALL(cudaStreamWaitEvent, (cudaStream_t stream, cudaEvent_t, unsigned),
               extension::tell("wait", !stream))
EXTENSION_NOTHING(cudaStreamDestroy, cudaStream_t)
EXTENSION_NOTHING(cudaEventRecord, cudaEvent_t, cudaStream_t)
EXTENSION_CALL(cudaEventSynchronize, (cudaEvent_t), extension::tell("wait"))
EXTENSION_NOTHING(cudaEventDestroy, cudaEvent_t)

// The C++ forms. Those that take a kernel also take its address as a `const void*`.
template <class T> cudaError_t cudaMalloc(T** to, size_t bytes) { return cudaMalloc((void**)to, bytes); }
template <class T>
cudaError_t cudaMallocAsync(T** to, size_t bytes, cudaStream_t) { return cudaMalloc(to, bytes); }
template <class T>
cudaError_t cudaMallocManaged(T** to, size_t bytes, unsigned = 0) { return cudaMalloc(to, bytes); }
template <class T>
cudaError_t cudaMallocHost(T** to, size_t bytes, unsigned = 0) { return cudaMalloc(to, bytes); }

template <class T>
cudaError_t cudaMemcpyToSymbol(const T& to, const void* from, size_t bytes, size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyDefault) {
  return cudaMemcpyToSymbol((const void*)&to, from, bytes, offset, kind);
}
template <class T>
cudaError_t cudaMemcpyToSymbolAsync(const T& to, const void* from, size_t bytes, size_t offset = 0,
                                    cudaMemcpyKind kind = cudaMemcpyDefault, cudaStream_t = nullptr) {
  return cudaMemcpyToSymbol(to, from, bytes, offset, kind);
}
template <class T>
cudaError_t cudaMemcpyFromSymbol(void* to, const T& from, size_t bytes, size_t offset = 0,
                                 cudaMemcpyKind kind = cudaMemcpyDefault) {
  return cudaMemcpyFromSymbol(to, (const void*)&from, bytes, offset, kind);
}

extern "C" inline cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute which, int value) {
  if (which == cudaFuncAttributeMaxDynamicSharedMemorySize) extension::call("allow_shared", "(i)", value);
  return cudaSuccess;
}
template <class T> cudaError_t cudaFuncSetAttribute(T* kernel, cudaFuncAttribute which, int value) {
  return cudaFuncSetAttribute((const void*)kernel, which, value);
}
EXTENSION_NOTHING(cudaFuncSetCacheConfig, const void*, cudaFuncCache)
template <class T> cudaError_t cudaFuncSetCacheConfig(T*, cudaFuncCache) { return cudaSuccess; }

// As for a kernel that registers and shared memory do not limit.
template <class T>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, T, int threads, size_t) {
  using extension::h100;
  *blocks = std::min(h100.maxBlocksPerMultiProcessor, h100.maxThreadsPerMultiProcessor / threads);
  return cudaSuccess;
}
template <class T>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int* grid, int* threads, T kernel, size_t = 0, int most = 0) {
  *threads = most ? most : extension::h100.maxThreadsPerBlock;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(grid, kernel, *threads, 0);
  *grid *= extension::h100.multiProcessorCount;
  return cudaSuccess;
}
