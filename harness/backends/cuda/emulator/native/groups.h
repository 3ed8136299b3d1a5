// The cooperative groups that live inside one block: the block itself, and tiles of a warp.
#pragma once

namespace cooperative_groups {

struct thread_block {
  static void sync() { __syncthreads(); }
  static unsigned thread_rank() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  }
  static unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
  static unsigned size() { return num_threads(); }
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 dim_threads() { return blockDim; }
};

template <unsigned Size, class Parent = void> struct thread_block_tile {
  static_assert(Size <= warpSize, "the CUDA emulator's tiles are at most a warp");

  static constexpr unsigned num_threads() { return Size; }
  static constexpr unsigned size() { return Size; }
  static unsigned thread_rank() { return emulator::lane() % Size; }
  static unsigned meta_group_rank() { return thread_block::thread_rank() / Size; }
  static unsigned meta_group_size() { return (thread_block::size() + Size - 1) / Size; }
  static void sync() { __syncwarp(mask()); }

  template <class T> static T shfl(T value, int source) { return __shfl_sync(mask(), value, source, Size); }
  template <class T> static T shfl_up(T value, unsigned by) {
    return __shfl_up_sync(mask(), value, by, Size);
  }
  template <class T> static T shfl_down(T value, unsigned by) {
    return __shfl_down_sync(mask(), value, by, Size);
  }
  template <class T> static T shfl_xor(T value, unsigned flip) {
    return __shfl_xor_sync(mask(), value, flip, Size);
  }
  static int any(int predicate) { return __any_sync(mask(), predicate); }
  static int all(int predicate) { return __all_sync(mask(), predicate); }
  static unsigned ballot(int predicate) { return __ballot_sync(mask(), predicate) >> first_lane(); }

 private:
  static unsigned first_lane() { return emulator::lane() - thread_rank(); }
  static unsigned mask() { return ~0u >> (warpSize - Size) << first_lane(); }
};

struct grid_group {
  static void sync() { emulator::stop(emulator::UNSUPPORTED, "the CUDA emulator cannot synchronise a grid"); }
};

inline thread_block this_thread_block() { return {}; }
inline grid_group this_grid() { return {}; }
template <unsigned Size> thread_block_tile<Size> tiled_partition(thread_block) { return {}; }
template <class Group> void sync(const Group& group) { group.sync(); }

template <class T> struct plus {
  T operator()(T a, T b) const { return a + b; }
};
template <class T> struct less {
  T operator()(T a, T b) const { return b < a ? b : a; }
};
template <class T> struct greater {
  T operator()(T a, T b) const { return a < b ? b : a; }
};

template <unsigned Size, class T, class Combine>
T reduce(thread_block_tile<Size> tile, T value, Combine combine) {
  for (unsigned flip = Size / 2; flip > 0; flip /= 2) value = combine(value, tile.shfl_xor(value, flip));
  return value;
}

}  // namespace cooperative_groups
