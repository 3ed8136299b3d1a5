// Makes the one fault that each tool reports, in the order of reports.py's TOOLS. None does any harm.
extern "C" __global__ void harness_canary(float* unwritten, int tool) {
  __shared__ volatile float contested;
  if (tool == 0 && threadIdx.x == 0) unwritten[0] = unwritten[1];
  if (tool == 1 && threadIdx.x % 32 == 0) contested = threadIdx.x;
  if (tool == 2 && threadIdx.x == 0) unwritten[0] += 1;
}
