// Sums by channel in two launches: each block leaves its own, and a small kernel adds those.
// No atomics, so a result is the same every time.
#pragma once

#include "kernels/cuda/device.cuh"

namespace trainbench::cuda {

constexpr int kMostSums = 3;
constexpr int kTileSharedFloats = kThreads * kChannelGroup;

// Laid out as sums x slices x channels.
struct PartialSums {
  float* values;
  int slices;
  int channels;

  PartialSums(const Queue& queue, const Tiling& tiling)
      : values(queue.partial_sums),
        slices(static_cast<int>(tiling.grid.y)),
        channels(tiling.groups * kChannelGroup) {}

  // Every thread of a tiled block calls it. Needs kTileSharedFloats.
  __device__ void leave(const Tiling& tiling, int sum, const Group& own) const {
    const int thread = static_cast<int>(threadIdx.x);
#pragma unroll
    for (int i = 0; i < kChannelGroup; ++i)
      shared_floats[(thread * kChannelGroup) + i] = own.lane[i];
    __syncthreads();
    const int width = tiling.across * kChannelGroup;
    const int channel = (static_cast<int>(blockIdx.x) * width) + thread;
    if (thread < width && channel < channels) {
      float total = 0;
      for (int row = 0; row < tiling.down(); ++row) total += shared_floats[(row * width) + thread];
      values[(((sum * slices) + blockIdx.y) * channels) + channel] = total;
    }
    __syncthreads();  // The next sum reuses the memory.
  }

  // The second kernel has a block for each channel group, and needs kThreads shared floats.
  [[nodiscard]] dim3 finishing_grid() const {
    return {static_cast<unsigned>(channels / kChannelGroup)};
  }
  __device__ static int channel() {
    return static_cast<int>((blockIdx.x * kChannelGroup) + (threadIdx.x % kChannelGroup));
  }
  __device__ static bool has_total() { return threadIdx.x < kChannelGroup; }

  // Every thread calls it; the result is valid where has_total().
  __device__ double total(int sum) const {
    constexpr int kRows = kThreads / kChannelGroup;
    float own = 0;
#pragma unroll 4
    for (int slice = static_cast<int>(threadIdx.x) / kChannelGroup; slice < slices;
         slice += kRows) {
      own += values[(((sum * slices) + slice) * channels) + channel()];
    }
    shared_floats[threadIdx.x] = own;
    __syncthreads();
    double result = 0;
    for (int row = 0; has_total() && row < kRows; ++row)
      result += shared_floats[(row * kChannelGroup) + threadIdx.x];
    __syncthreads();
    return result;
  }
};

}  // namespace trainbench::cuda
