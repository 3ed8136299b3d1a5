// Everything that nvcc gives a .cu file unasked, for g++. It is precompiled.
#pragma once

#define __assert_fail emulator_assert_fail
#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <limits>
#include <type_traits>
#include <utility>

// Blocks run one at a time on one host thread, so thread-local storage is memory that a block shares.
#define __shared__ thread_local
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __maxnreg__
#define __maxnreg__(...)
#define __noinline__

// Constant as far as any one thread can tell: the scheduler sets them at every switch.
extern const uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

#include "runtime.h"
#include "intrinsics.h"
#include "half_math.h"
#include "collectives.h"
#include "atomics.h"
#include "entry.h"

// Inline PTX stops a launch only if a thread reaches it. The macros swallow `(...)` and `volatile(...)`.
constexpr int emulator_ptx = 0;
#define emulator_ptx(...) emulator_ptx
#define volatile(...)
#define asm emulator::stop(emulator::UNSUPPORTED, "the CUDA emulator cannot run inline PTX"), emulator_ptx

// From here on the preprocessor takes the branches that NVRTC would.
#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDA_ARCH__ 900
