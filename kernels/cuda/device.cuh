// What all kernels share: vector loads, the way threads cover a tensor, and launching.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <type_traits>

#include "kernels/cuda/launch.h"
#include "kernels/formulas.h"

// Device code cannot call std::array's members, and unrolled loops want their index.
// NOLINTBEGIN(modernize-avoid-c-arrays, modernize-loop-convert)
namespace trainbench::cuda {

constexpr int kThreads = 256;
constexpr int kWarp = 32;
constexpr int kMostBlocksPerProcessor = 4;

extern __shared__ float shared_floats[];

// One channel group, as it lies in memory: one or two 16-byte loads.
template <typename T>
struct alignas(16) Stored {
  T lane[kChannelGroup];
};

// One channel group, in registers.
struct Group {
  float lane[kChannelGroup];
};

template <typename T>
__device__ __forceinline__ Stored<T> fetch(const void* base, unsigned group) {
  // Through uint4, since a struct of 16-bit classes would be copied one member at a time.
  constexpr int kWords = sizeof(Stored<T>) / sizeof(uint4);
  uint4 words[kWords];
#pragma unroll
  for (int i = 0; i < kWords; ++i) words[i] = static_cast<const uint4*>(base)[(group * kWords) + i];
  Stored<T> stored;
  memcpy(static_cast<void*>(&stored), words, sizeof(stored));
  return stored;
}

template <typename T>
__device__ __forceinline__ Group unpack(const Stored<T>& stored) {
  Group values;
#pragma unroll
  for (int i = 0; i < kChannelGroup; ++i) values.lane[i] = static_cast<float>(stored.lane[i]);
  return values;
}

template <typename T>
__device__ __forceinline__ Group load(const void* base, unsigned group) {
  return unpack(fetch<T>(base, group));
}

template <typename T>
__device__ __forceinline__ void store(const Group& values, void* base, unsigned group) {
  Stored<T> stored;
#pragma unroll
  for (int i = 0; i < kChannelGroup; ++i) stored.lane[i] = static_cast<T>(values.lane[i]);
  constexpr int kWords = sizeof(Stored<T>) / sizeof(uint4);
  uint4 words[kWords];
  memcpy(words, &stored, sizeof(stored));
#pragma unroll
  for (int i = 0; i < kWords; ++i) static_cast<uint4*>(base)[(group * kWords) + i] = words[i];
}

// A group whose lane i is value(i).
template <typename Value>
__device__ __forceinline__ Group each(Value value) {
  Group values;
#pragma unroll
  for (int i = 0; i < kChannelGroup; ++i) values.lane[i] = value(i);
  return values;
}

__device__ __forceinline__ Group load_or(const float* base, unsigned group, float absent) {
  return base == nullptr ? each([=](int) { return absent; }) : load<float>(base, group);
}

// A thread keeps one channel group, so that its coefficients and sums stay in registers, and
// walks down the pixels. Neighbouring threads read neighbouring groups.
struct Tiling {
  int pixels;
  int groups;
  int across = 1;  // Groups that a block covers; a power of two.
  dim3 grid;       // Channel tiles by pixel slices: one wave of blocks.

  Tiling(const Queue& queue, const Shape& shape, int blocks_per_processor)
      : pixels(static_cast<int>(shape.pixels())),
        groups(static_cast<int>(shape.c / kChannelGroup)) {
    while (across < groups && across < 16) across *= 2;
    const int64_t tiles = divide_up(groups, across);
    const int64_t slices = std::clamp<int64_t>(queue.multiprocessors * blocks_per_processor / tiles,
                                               1, divide_up(pixels, kThreads / across));
    grid = dim3(static_cast<unsigned>(tiles), static_cast<unsigned>(slices));
  }

  __device__ int down() const { return kThreads / across; }
  __device__ int group() const {
    return static_cast<int>((blockIdx.x * across) + (threadIdx.x % across));
  }
  __device__ bool is_active() const { return group() < groups; }
  __device__ int first_pixel() const {
    return static_cast<int>((blockIdx.y * down()) + (threadIdx.x / across));
  }
  __device__ int pixel_step() const { return static_cast<int>(gridDim.y * down()); }
  __device__ unsigned at(int pixel) const { return (pixel * groups) + group(); }
};

struct Pixel {
  int n, h, w;
};

__device__ __forceinline__ Pixel locate(const Shape& shape, int pixel) {
  const int width = static_cast<int>(shape.w);
  const int height = static_cast<int>(shape.h);
  return {pixel / width / height, pixel / width % height, pixel % width};
}

__device__ __forceinline__ int pixel_at(const Shape& shape, int n, int h, int w) {
  return (((n * static_cast<int>(shape.h)) + h) * static_cast<int>(shape.w)) + w;
}

// For kernels that treat a tensor as one long row.
inline dim3 flat_grid(const Queue& queue, int64_t items) {
  return {static_cast<unsigned>(
      std::min<int64_t>(divide_up(items, kThreads), 32 * queue.multiprocessors))};
}
__device__ __forceinline__ unsigned first_item() { return (blockIdx.x * kThreads) + threadIdx.x; }
__device__ __forceinline__ unsigned item_step() { return gridDim.x * kThreads; }

template <typename T>
struct Is {
  using Type = T;
};

template <typename Tag>
using TypeOf = typename Tag::Type;  // NOLINT(readability-redundant-typename): C++17 needs it.

// Calls work(Is<T>()) with the C++ type of `type`.
template <typename Work>
void with_type(DataType type, Work work) {
  if (type == DataType::kF16) {
    work(Is<__half>());
  } else if (type == DataType::kBf16) {
    work(Is<__nv_bfloat16>());
  } else {
    work(Is<float>());
  }
}

template <typename... Parameters>
void launch(const Queue& queue, void (*kernel)(Parameters...), dim3 grid, size_t shared_count,
            typename Is<Parameters>::Type... arguments) {
  void* pointers[] = {static_cast<void*>(&arguments)...};
  check(cudaLaunchKernel(kernel, grid, dim3(kThreads), pointers, shared_count * sizeof(float),
                         queue.stream),
        "cudaLaunchKernel");
}

}  // namespace trainbench::cuda
// NOLINTEND(modernize-avoid-c-arrays, modernize-loop-convert)
