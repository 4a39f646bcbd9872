// How the threads of a kernel cover an activation.
#pragma once

#include "kernels/cuda/device/device.cuh"

namespace trainbench::cuda {

constexpr int kMostBlocksPerProcessor = 4;
constexpr int kMostGroupsAcross = 16;
constexpr int kMostWaves = 8;
// Fewer would not repay what a block spends on its coefficients and its sums.
constexpr int kFewestBatchesPerWave = 4;

// How a kernel is compiled: the blocks that fit on an SM, and the pixels in a thread's batch.
struct Occupancy {
  int blocks;
  int batch;
};

// A thread keeps one channel group, so that its coefficients and sums stay in registers, and
// walks down the pixels. Neighbouring threads read neighbouring groups.
//
// A wave is as many blocks as the GPU holds, and sweeps its own span of the pixels. Were the grid
// one long wave, the blocks that NCCL or another stream keeps off their SMs would start only as
// the rest end, and take nearly as long again.
struct Tiling {
  int pixels;
  int groups;
  Walk walk;
  int across_bits = 0;  // A block covers 2^across_bits groups.
  int wave_pixels;
  dim3 grid;  // Channel tiles, by slices of a wave, by waves: the order in which blocks start.

  Tiling(const Queue& queue, const Shape& shape, Occupancy occupancy)
      : pixels(static_cast<int>(shape.pixels())),
        groups(static_cast<int>(shape.c / kChannelGroup)),
        walk(queue.walk) {
    while (across() < groups && across() < kMostGroupsAcross) ++across_bits;
    const int64_t resident = queue.multiprocessors * occupancy.blocks;
    const int64_t tiles = divide_up(groups, across());
    const int64_t block_pixels = down() * occupancy.batch;
    const int64_t slices =
        std::clamp<int64_t>(resident / tiles, 1, divide_up(pixels, block_pixels));
    const int64_t most_waves = std::clamp<int64_t>(kMostWaves * resident / tiles, 1, kMostWaves);
    const int64_t batches = divide_up(pixels, slices * block_pixels * most_waves);
    wave_pixels =
        static_cast<int>(slices * block_pixels * std::max<int64_t>(batches, kFewestBatchesPerWave));
    grid = dim3(static_cast<unsigned>(tiles), static_cast<unsigned>(slices),
                static_cast<unsigned>(divide_up(pixels, wave_pixels)));
  }

  __host__ __device__ int across() const { return 1 << across_bits; }
  __host__ __device__ int down() const { return kThreads >> across_bits; }
  __device__ int group() const {
    return static_cast<int>((blockIdx.x << across_bits) + (threadIdx.x & (across() - 1)));
  }
  __device__ bool is_active() const { return group() < groups; }
  __device__ unsigned at(int pixel) const { return (pixel * groups) + group(); }

  // As in_batches, over this thread's pixels.
  template <int kBatch, typename Request, typename Use>
  __device__ __forceinline__ void for_each_pixel(Request request, Use use) const {
    const int begin = static_cast<int>(blockIdx.z) * wave_pixels;
    const auto own =
        static_cast<int>((blockIdx.y * down() * kBatch) + (threadIdx.x >> across_bits));
    const int origin = walk == Walk::kReverse ? pixels - 1 : 0;
    const int direction = walk == Walk::kReverse ? -1 : 1;
    in_batches<kBatch>(
        {begin + own, std::min(begin + wave_pixels, pixels), down(),
         static_cast<int>(gridDim.y) * down() * kBatch},
        [&](int place) { return request(origin + (direction * place)); },
        [&](int place, const auto& loaded) { use(origin + (direction * place), loaded); });
  }
};

// Division by a multiplication and a shift (Granlund and Montgomery), for dividends below 2^31.
// A GPU has no integer divider, and spends about twenty instructions in place of one.
struct Divisor {
  int value;
  int shift = 0;
  uint32_t multiplier;

  explicit Divisor(int64_t divisor) : value(static_cast<int>(divisor)) {
    while ((int64_t{1} << shift) < divisor) ++shift;
    multiplier = static_cast<uint32_t>(((((int64_t{1} << shift) - divisor) << 32) / divisor) + 1);
  }

  __device__ int quotient(int dividend) const {
    const auto bits = static_cast<uint32_t>(dividend);
    return static_cast<int>((static_cast<uint32_t>((uint64_t{bits} * multiplier) >> 32) + bits) >>
                            shift);
  }
};

// locate(), for hot loops.
struct Locator {
  Divisor height;
  Divisor width;

  explicit Locator(const Shape& shape) : height(shape.h), width(shape.w) {}

  __device__ Pixel operator()(int pixel) const {
    const int row = width.quotient(pixel);
    const int n = height.quotient(row);
    return {n, row - (n * height.value), pixel - (row * width.value)};
  }
};

}  // namespace trainbench::cuda
