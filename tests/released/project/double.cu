template <typename T>
__global__ void twice(const T* x, T* out) {
    extern __shared__ float staged[];
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    staged[threadIdx.x] = x[at];
    out[at] = FACTOR * staged[threadIdx.x];
}
