"""An RMSNorm as extensions are usually written, and twins that differ in one line."""

from torch.utils.cpp_extension import load_inline

CUDA = """
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>

#define CHECK_INPUT(x) \
  TORCH_CHECK(x.is_cuda() && x.device().is_cuda(), #x " must be on the GPU"); \
  TORCH_CHECK(x.is_contiguous(), #x " must be contiguous")

template <typename scalar_t, int THREADS>
__global__ void rms_norm_kernel(const scalar_t* __restrict__ x, const scalar_t* __restrict__ weight,
                                scalar_t* __restrict__ out, int64_t width, float eps) {
  extern __shared__ float partial[];
  const int64_t first = blockIdx.x * width;
  float sum = 0.0f;
  for (int i = threadIdx.x; i < width; i += THREADS) {
    const float value = static_cast<float>(x[first + i]);
    sum += value * value;
  }
  partial[threadIdx.x] = sum;
  __syncthreads();
  for (int half = THREADS / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    __syncthreads();  // after each step
  }
  const float scale = rsqrtf(partial[0] / width + eps);
  for (int j = threadIdx.x; j < width; j += THREADS)
    out[first + j] = x[first + j] * scale * weight[j];
}

torch::Tensor rms_norm(torch::Tensor x, torch::Tensor weight, double eps) {
  CHECK_INPUT(x);
  CHECK_INPUT(weight);
  const at::cuda::OptionalCUDAGuard guard(device_of(x));
  auto out = torch::empty_like(x);
  constexpr int threads = 128;
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "rms_norm", [&] {
    rms_norm_kernel<scalar_t, threads>
        <<<x.size(0), threads, threads * sizeof(float), at::cuda::getCurrentCUDAStream()>>>(
            x.data_ptr<scalar_t>(), weight.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), x.size(1), eps);
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return out;
}
"""
DECLARATION = "torch::Tensor rms_norm(torch::Tensor x, torch::Tensor weight, double eps);"
EPS = 1e-5


def with_change(old="", new=""):
    def kernel(x, weight):
        module = load_inline("rms_norm", DECLARATION, CUDA.replace(old, new), functions=["rms_norm"])
        return module.rms_norm(x, weight, EPS)

    return kernel


def reference(x, weight):
    wide = x.float() if x.element_size() < 4 else x
    return (wide * (wide.square().mean(-1, keepdim=True) + EPS).rsqrt() * weight).to(x.dtype)


right = with_change()
wrong_bound = with_change("i < width", "i <= width")
missing_barrier = with_change("__syncthreads();  // after each step")
