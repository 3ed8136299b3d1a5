#pragma once
#include <torch/extension.h>

constexpr int kThreads = 64;

torch::Tensor column_sums(torch::Tensor x);
torch::Tensor polynomial(torch::Tensor x, std::vector<float> coefficients, int64_t extra);
torch::Tensor transposed(torch::Tensor x);
torch::Tensor centred(torch::Tensor x, bool writes_scratch);
torch::Tensor activated(torch::Tensor x, double slope);
torch::Tensor doubled(torch::Tensor x, int64_t threads, int64_t shared_bytes, int64_t skipped);
torch::Tensor doubled_at(torch::Tensor out, int64_t address);
torch::Tensor gram(torch::Tensor x, int64_t leading);
torch::Tensor with_inline_ptx(torch::Tensor x);
