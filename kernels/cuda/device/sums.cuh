// Sums by channel in two launches: each block leaves its own, and a small kernel adds those.
// No atomics, so a result is the same every time.
#pragma once

#include "kernels/cuda/device/tiling.cuh"

namespace trainbench::cuda {

constexpr int kMostSums = 3;
constexpr int kTileSharedFloats = kThreads * kChannelGroup;
constexpr int kFinishingSharedFloats = kTileSharedFloats + kThreads;

// Laid out as sums x slices x channels.
struct PartialSums {
  float* values;
  int slices;
  int channels;

  PartialSums(const Queue& queue, const Tiling& tiling)
      : values(queue.partial_sums),
        slices(static_cast<int>(tiling.grid.y * tiling.grid.z)),
        channels(tiling.groups * kChannelGroup) {}

  // Every thread of a tiled block calls it. Needs kTileSharedFloats.
  __device__ void leave(const Tiling& tiling, int sum, const Group& own) const {
    const int thread = static_cast<int>(threadIdx.x);
    share(own);
    const int width = tiling.across() * kChannelGroup;
    const int channel = (static_cast<int>(blockIdx.x) * width) + thread;
    if (thread < width && channel < channels) {
      float total = 0;
      for (int row = 0; row < tiling.down(); ++row) total += shared_floats[(row * width) + thread];
      const unsigned slice = (blockIdx.z * gridDim.y) + blockIdx.y;
      values[(((sum * slices) + slice) * channels) + channel] = total;
    }
    __syncthreads();  // The next sum reuses the memory.
  }

  // The second kernel has a block for each channel group, and needs kFinishingSharedFloats.
  [[nodiscard]] dim3 finishing_grid() const {
    return {static_cast<unsigned>(channels / kChannelGroup)};
  }
  __device__ static int channel() {
    return static_cast<int>((blockIdx.x * kChannelGroup) + (threadIdx.x % kChannelGroup));
  }
  __device__ static bool has_total() { return threadIdx.x < kChannelGroup; }

  // Every thread calls it; the result is valid where has_total().
  __device__ double total(int sum) const {
    constexpr int kBatch = 8;
    constexpr int kRows = kThreads / kChannelGroup;
    const int thread = static_cast<int>(threadIdx.x);
    Group own{};
    in_batches<kBatch>(
        {thread, slices, kThreads, kThreads * kBatch},
        [&](int slice) {
          return fetch<float>(values, (((sum * slices) + slice) * gridDim.x) + blockIdx.x);
        },
        [&](int /*slice*/, const Stored<float>& stored) {
          const Group part = unpack(stored);
          own = each([&](int i) { return own.lane[i] + part.lane[i]; });
        });
    share(own);
    float* rows = shared_floats + kTileSharedFloats;
    float row_total = 0;
#pragma unroll
    for (int i = 0; i < kChannelGroup; ++i) row_total += shared_floats[(i * kThreads) + thread];
    rows[thread] = row_total;
    __syncthreads();
    double result = 0;
    for (int row = 0; has_total() && row < kRows; ++row)
      result += rows[(row * kChannelGroup) + thread];
    return result;
  }

 private:
  __device__ static void share(const Group& own) {
    store<float>(own, shared_floats, threadIdx.x);
    __syncthreads();
  }
};

}  // namespace trainbench::cuda
