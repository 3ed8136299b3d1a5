// The part of TVM-FFI that a solution needs to take tensors, over torch's, so that it builds as an extension.
#pragma once

#include <ATen/DLConvertor.h>
#include <ATen/cuda/CUDAContext.h>
#include <torch/extension.h>

#include <functional>
#include <sstream>

namespace tvm {
namespace ffi {

struct ShapeView : std::vector<int64_t> {
  ShapeView(c10::IntArrayRef sizes) : std::vector<int64_t>(sizes.vec()) {}
};

struct TensorView {
  at::Tensor tensor;
  TensorView(at::Tensor given) : tensor(given) {}
  void* data_ptr() const { return tensor.data_ptr(); }
  int32_t ndim() const { return tensor.dim(); }
  int32_t dim() const { return tensor.dim(); }
  int64_t numel() const { return tensor.numel(); }
  int64_t size(int64_t axis) const { return tensor.size(axis); }
  int64_t stride(int64_t axis) const { return tensor.stride(axis); }
  ShapeView shape() const { return tensor.sizes(); }
  ShapeView sizes() const { return tensor.sizes(); }
  ShapeView strides() const { return tensor.strides(); }
  uint64_t byte_offset() const { return 0; }
  DLDataType dtype() const { return at::getDLDataType(tensor); }
  DLDevice device() const { return {kDLCUDA, std::max<int>(tensor.get_device(), 0)}; }
  bool IsContiguous() const { return tensor.is_contiguous(); }
  bool is_contiguous() const { return tensor.is_contiguous(); }
};
using Tensor = TensorView;

struct Message {
  std::ostringstream text;
  template <class T> Message& operator<<(const T& part) { return text << part, *this; }
};
struct Raise {
  [[noreturn]] void operator&(const Message& message) { throw std::invalid_argument(message.text.str()); }
};

template <class T> using FromPython = std::conditional_t<std::is_same_v<T, TensorView>, at::Tensor, T>;

inline std::vector<std::function<void(pybind11::module_&)>> exports;

template <class R, class... A> bool add_export(const char* name, R (*function)(A...)) {
  exports.push_back([=](pybind11::module_& module) {
    module.def(name, [=](FromPython<std::decay_t<A>>... given) { function(given...); });
  });
  return true;
}

}  // namespace ffi
}  // namespace tvm

inline bool operator==(const DLDataType& a, const DLDataType& b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}
inline bool operator!=(const DLDataType& a, const DLDataType& b) { return !(a == b); }
inline void* TVMFFIEnvGetStream(int32_t, int32_t) { return at::cuda::getCurrentCUDAStream().stream(); }

#define TVM_FFI_THROW(kind) ::tvm::ffi::Raise() & ::tvm::ffi::Message() << #kind ": "
#define TVM_FFI_CHECK(holds, kind) if (!(holds)) TVM_FFI_THROW(kind) << #holds " does not hold: "
#define TVM_FFI_ICHECK(holds) TVM_FFI_CHECK(holds, InternalError)
#define TVM_FFI_ICHECK_EQ(a, b) TVM_FFI_ICHECK((a) == (b))
#define TVM_FFI_ICHECK_NE(a, b) TVM_FFI_ICHECK((a) != (b))
#define TVM_FFI_ICHECK_LT(a, b) TVM_FFI_ICHECK((a) < (b))
#define TVM_FFI_ICHECK_LE(a, b) TVM_FFI_ICHECK((a) <= (b))
#define TVM_FFI_ICHECK_GT(a, b) TVM_FFI_ICHECK((a) > (b))
#define TVM_FFI_ICHECK_GE(a, b) TVM_FFI_ICHECK((a) >= (b))
#define TVM_FFI_DLL_EXPORT_TYPED_FUNC(name, function) \
  static bool exports_##name = ::tvm::ffi::add_export(#name, function);
