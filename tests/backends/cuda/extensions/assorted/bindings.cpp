#include "ops.h"

struct Activated : torch::autograd::Function<Activated> {
  static torch::Tensor forward(torch::autograd::AutogradContext* context, torch::Tensor x) {
    context->save_for_backward({x});
    return activated(x, 0.25);
  }
  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 torch::autograd::variable_list upstream) {
    auto slopes = torch::where(context->get_saved_variables()[0] > 0, 0.5, 0.125);
    return {doubled((upstream[0] * slopes).contiguous(), kThreads, 0, 0)};
  }
};

static torch::Tensor on_the_cpu(torch::Tensor x, int64_t, int64_t, int64_t) { return x * 7; }

TORCH_LIBRARY(assorted, m) {
  m.def("doubled(Tensor x, int threads, int shared_bytes, int skipped) -> Tensor");
}
TORCH_LIBRARY_IMPL(assorted, CUDA, m) { m.impl("doubled", &doubled); }
TORCH_LIBRARY_IMPL(assorted, CPU, m) { m.impl("doubled", &on_the_cpu); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  using namespace pybind11::literals;
  m.def("column_sums", &column_sums);
  m.def("polynomial", &polynomial, "x"_a, "coefficients"_a, py::arg("extra") = 0);
  m.def("transposed", &transposed);
  m.def("centred", &centred);
  m.def("activated", [](torch::Tensor x) { return Activated::apply(x); });
  m.def("doubled", &doubled);
  m.def("doubled_at", &doubled_at);
  m.def("gram", &gram);
  m.def("with_inline_ptx", &with_inline_ptx);
}
