// Stands in for cuBLAS's float32 matrix products, which memory.py computes with torch.
#pragma once

typedef struct cublasContext* cublasHandle_t;
enum cublasStatus_t { CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_INVALID_VALUE = 7 };
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C };

inline cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = (cublasHandle_t)&extension::h100;  // not null, as callers test for that
  return CUBLAS_STATUS_SUCCESS;
}
inline cublasStatus_t cublasDestroy(cublasHandle_t) { return CUBLAS_STATUS_SUCCESS; }
inline cublasStatus_t cublasSetStream(cublasHandle_t, cudaStream_t) { return CUBLAS_STATUS_SUCCESS; }

inline cublasStatus_t cublasSgemmStridedBatched(
    cublasHandle_t, cublasOperation_t of_a, cublasOperation_t of_b, int m, int n, int k, const float* alpha,
    const float* a, int lda, long long stride_a, const float* b, int ldb, long long stride_b,
    const float* beta, float* c, int ldc, long long stride_c, int batches) {
  if (std::min({m, n, k, batches}) < 0 || lda < std::max(1, of_a ? k : m) ||
      ldb < std::max(1, of_b ? n : k) || ldc < std::max(1, m))
    return CUBLAS_STATUS_INVALID_VALUE;
  // Each matrix is its address, its shape and its strides.
  extension::call("multiply", "(dd(K(iii)(Lii))(K(iii)(Lii))(K(iii)(Lii)))", *alpha, *beta,
                  a, batches, m, k, stride_a, of_a ? lda : 1, of_a ? 1 : lda,
                  b, batches, k, n, stride_b, of_b ? ldb : 1, of_b ? 1 : ldb,
                  c, batches, m, n, stride_c, 1, ldc);
  return CUBLAS_STATUS_SUCCESS;
}

inline cublasStatus_t cublasSgemm(cublasHandle_t, cublasOperation_t of_a, cublasOperation_t of_b, int m,
                                  int n, int k, const float* alpha, const float* a, int lda, const float* b,
                                  int ldb, const float* beta, float* c, int ldc) {
  return cublasSgemmStridedBatched({}, of_a, of_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);
}

namespace at::cuda {
inline cublasHandle_t getCurrentCUDABlasHandle() { return (cublasHandle_t)&extension::h100; }
}  // namespace at::cuda

#define TORCH_CUDABLAS_CHECK(...) \
  TORCH_CHECK((__VA_ARGS__) == CUBLAS_STATUS_SUCCESS, "CUDA error: CUBLAS_STATUS_INVALID_VALUE")
