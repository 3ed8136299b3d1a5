// All that an extension's host code may take from torch and CUDA unasked. It is precompiled.
#pragma once

#include <ATen/AccumulateType.h>
#include <ATen/OpMathType.h>
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime_api.h>
#include <math.h>
#include <math_constants.h>
#include <torch/extension.h>
#include <vector_functions.h>

#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __maxnreg__
#define __maxnreg__(...)
#define __noinline__

namespace extension {

// This library's runtime.py: Runtime. It is set before any of the user's statics.
inline PyObject* const runtime = [] {
  py::gil_scoped_acquire gil;
  py::object loading = py::module_::import(EXTENSION_RUNTIME).attr("loading");
  return loading.attr("get")().release().ptr();
}();

// Calls a method of the runtime that returns an int or None. Its exception reaches Python's caller as it is.
inline size_t call(const char* method, const char* format, ...) {
  py::gil_scoped_acquire gil;
  va_list values;
  va_start(values, format);
  auto arguments = py::reinterpret_steal<py::object>(Py_VaBuildValue(format, values));
  va_end(values);
  py::object function = py::handle(runtime).attr(method);
  auto result = py::reinterpret_steal<py::object>(PyObject_CallObject(function.ptr(), arguments.ptr()));
  if (result) return result.is_none() ? 0 : PyLong_AsSize_t(result.ptr());
  python_error error;
  error.persist();
  throw error;
}

template <class T> bool declare(int unit, const char* name, T& variable) {
  return call("declare", "(isKK)", unit, name, &variable, sizeof variable);
}

[[noreturn]] inline void device_only(const char* name) {
  TORCH_CHECK(false, "host code cannot call the __device__ function ", name);
}

// `kernel<<<grid, block>>>(x)` becomes `kernel(x), launch(grid, block)`, and the kernel's body, `enqueue`.
struct Enqueued {
  std::string kernel;
  long most_threads;
  std::vector<std::string> arguments;
};
inline thread_local Enqueued enqueued;
inline cudaError_t last_error = cudaSuccess;

inline long most_threads(long threads, long = 0, long = 0) { return threads; }  // of __launch_bounds__

template <class... P> void enqueue(const std::type_info& tag, long most_threads, const P&... each) {
  enqueued = {c10::demangle(tag.name()), most_threads, {std::string((const char*)&each, sizeof each)...}};
}

// Any stream that the default one does not wait for by itself.
inline const cudaStream_t side_stream = (cudaStream_t)&last_error;

inline void tell(const char* event, bool happened = true) {
  if (happened) call("on_stream", "(s)", event);
}

inline void launch(dim3 grid, dim3 block, size_t shared_bytes = 0, cudaStream_t stream = nullptr) {
  py::gil_scoped_acquire gil;
  py::list arguments;
  for (const std::string& argument : enqueued.arguments) arguments.append(py::bytes(argument));
  bool ran = call("launch", "(s(III)(III)KlO)", enqueued.kernel.c_str(), grid.x, grid.y, grid.z, block.x,
                  block.y, block.z, shared_bytes, enqueued.most_threads, arguments.ptr());
  tell("left", stream == side_stream);
  last_error = ran ? cudaSuccess : cudaErrorInvalidConfiguration;
}

}  // namespace extension

// host_code.py wraps this around whatever the user's code takes a pointer from.
template <class T> T&& extension_noted(T&& owner) {
  if constexpr (std::is_base_of_v<at::TensorBase, std::decay_t<T>>) {
    py::gil_scoped_acquire gil;
    if (owner.defined()) extension::call("note", "(N)", THPVariable_Wrap(owner));
  }
  return std::forward<T>(owner);
}

namespace cooperative_groups {}
namespace nvcuda::wmma {}

// host_code.py puts this for torch::cuda.
namespace torch::posed_cuda {
inline bool is_available() { return true; }
inline c10::DeviceIndex device_count() { return 1; }
inline void synchronize(int64_t = -1) { extension::tell("wait"); }
using torch::cuda::cudnn_is_available, torch::cuda::manual_seed, torch::cuda::manual_seed_all;
}  // namespace torch::posed_cuda

namespace at {
template <class T> struct RestrictPtrTraits {
  using PtrType = T* __restrict__;
};
}  // namespace at

// nvcc gives host code these too. Taking `...` lets a user's own templates, and std's, win.
template <class A, class B, class... None>
auto min(A a, B b, None...) -> decltype(a + b) { return b < a ? b : a; }
template <class A, class B, class... None>
auto max(A a, B b, None...) -> decltype(a + b) { return b > a ? b : a; }
template <class = void> float rsqrtf(float x) { return 1 / sqrt(double(x)); }
template <class T> auto rsqrt(T x) { return 1 / sqrt(x); }

#include "cuda_calls.h"
