// Max and average pools. A max pool's backward pass is in upstream.cuh.
#include "kernels/cuda/device/tiling.cuh"

// NOLINTBEGIN(modernize-avoid-c-arrays): device code cannot call std::array's members.
namespace trainbench::cuda {
namespace {

// A window's first maximum, or its first NaN, and the tap that holds it.
struct Maximum {
  Group best;
  unsigned tap[kChannelGroup];

  // Starting from zero applies the ReLU.
  __device__ explicit Maximum(bool relu) : best(each([=](int) { return relu ? 0 : -INFINITY; })) {
#pragma unroll
    for (unsigned& place : tap) place = kNoArgmax;
  }

  __device__ void offer(const Group& x, unsigned place) {
#pragma unroll
    for (int i = 0; i < kChannelGroup; ++i) {
      const bool is_settled = std::isnan(best.lane[i]);  // Tested apart, or `||` would branch.
      const bool loses = x.lane[i] <= best.lane[i] || is_settled;
      best.lane[i] = loses ? best.lane[i] : x.lane[i];
      tap[i] = loses ? tap[i] : place;
    }
  }

  template <typename T>
  __device__ void write(const PoolArgs& args, unsigned at, bool has_argmax) const {
    store<T>(best, args.y, at);
    if (!has_argmax) return;
    uint64_t bytes = 0;
#pragma unroll
    for (int i = 0; i < kChannelGroup; ++i) bytes |= uint64_t{tap[i]} << (8 * i);
    reinterpret_cast<uint64_t*>(args.argmax)[at] = bytes;
  }
};

// A whole window of fp32 fills the registers of one block.
template <typename T, int kSize>
constexpr Occupancy kMaxPool = {kSize > 2 && sizeof(T) > 2 ? 1 : 2, 1};

// With the size known, all of a window's loads go out together. Were kHasArgmax left to run time,
// the compiler would save every comparison's result for the branch that needs the taps.
template <typename T, int kSize, bool kHasArgmax>
__global__ void __launch_bounds__(kThreads, kMaxPool<T, kSize>.blocks)
    max_pool_kernel(PoolArgs args, Tiling tiling, Locator locate_output) {
  struct Taps {
    Stored<T> x[kSize * kSize];
    unsigned place[kSize * kSize];
  };
  if (!tiling.is_active()) return;
  const Coefficients term(args.term, tiling.group());
  const int last_row = static_cast<int>(args.input.h) - 1;
  const int last_column = static_cast<int>(args.input.w) - 1;
  tiling.for_each_pixel<1>(
      [&](int pixel) {
        const Pixel out = locate_output(pixel);
        const int top = (out.h * args.window.stride) - args.window.pad;
        const int left = (out.w * args.window.stride) - args.window.pad;
        Taps taps;
#pragma unroll
        for (int tap = 0; tap < kSize * kSize; ++tap) {
          // A tap on the padding repeats the nearest real one, which needs no branch.
          const int h = std::min(std::max(top + (tap / kSize), 0), last_row);
          const int w = std::min(std::max(left + (tap % kSize), 0), last_column);
          taps.place[tap] = ((h - top) * kSize) + (w - left);
          taps.x[tap] = fetch<T>(args.term.x, tiling.at(pixel_at(args.input, out.n, h, w)));
        }
        return taps;
      },
      [&](int pixel, const Taps& taps) {
        Maximum maximum(args.relu);
#pragma unroll
        for (int tap = 0; tap < kSize * kSize; ++tap)
          maximum.offer(term.apply(unpack(taps.x[tap])), taps.place[tap]);
        maximum.write<T>(args, tiling.at(pixel), kHasArgmax);
      });
}

constexpr Occupancy kAnyPool = {3, 1};

template <typename T>
__global__ void __launch_bounds__(kThreads, kAnyPool.blocks)
    any_pool_kernel(PoolArgs args, Tiling tiling, Locator locate_output) {
  if (!tiling.is_active()) return;
  const Coefficients term(args.term, tiling.group());
  const Window window = args.window;
  tiling.for_each_pixel<1>(locate_output, [&](int pixel, Pixel out) {
    Maximum maximum(args.relu);
    for (int tap = 0; tap < window.size * window.size; ++tap) {
      const int h = (out.h * window.stride) - window.pad + (tap / window.size);
      const int w = (out.w * window.stride) - window.pad + (tap % window.size);
      if (h < 0 || h >= args.input.h || w < 0 || w >= args.input.w) continue;
      const Group x = load<T>(args.term.x, tiling.at(pixel_at(args.input, out.n, h, w)));
      maximum.offer(term.apply(x), tap);
    }
    maximum.write<T>(args, tiling.at(pixel), args.argmax != nullptr);
  });
}

// In both average kernels, an item is one group of one image.
template <typename T>
__global__ void __launch_bounds__(kThreads, 2)
    average_pool_kernel(const void* x, void* y, int items, int groups, int area) {
  constexpr int kBatch = 7;  // A row of ResNet's last stage.
  const auto item = static_cast<int>(first_item());
  if (item >= items) return;
  const int first = (item / groups * area * groups) + (item % groups);
  Group sum{};
  in_batches<kBatch>(
      {0, area, 1, kBatch}, [&](int pixel) { return fetch<T>(x, first + (pixel * groups)); },
      [&](int /*pixel*/, const Stored<T>& stored) {
        const Group value = unpack(stored);
        sum = each([&](int i) { return sum.lane[i] + value.lane[i]; });
      });
  store<T>(each([&](int i) { return sum.lane[i] / static_cast<float>(area); }), y, item);
}

template <typename T>
__global__ void __launch_bounds__(kThreads)
    average_pool_gradient_kernel(const void* dy, void* dx, int items, int groups, int area) {
  const auto item = static_cast<int>(first_item());
  if (item >= items) return;
  const int first = (item / groups * area * groups) + (item % groups);
  const float share = 1 / static_cast<float>(area);
  const Group g = load<T>(dy, item);
  const Group part = each([&](int i) { return g.lane[i] * share; });
  for (int pixel = 0; pixel < area; ++pixel) store<T>(part, dx, first + (pixel * groups));
}

}  // namespace

void activate_pool(const Queue& queue, const PoolArgs& args) {
  const bool has_argmax = args.argmax != nullptr;
  const auto run = [&](auto kernel, Occupancy occupancy) {
    const Tiling tiling(queue, args.output, occupancy);
    launch(queue, kernel, tiling.grid, 0, args, tiling, Locator(args.output));
  };
  with_type(queue.type, [&](auto is) {
    using T = TypeOf<decltype(is)>;
    if (args.window.size == 2) {
      run(has_argmax ? max_pool_kernel<T, 2, true> : max_pool_kernel<T, 2, false>, kMaxPool<T, 2>);
    } else if (args.window.size == 3) {
      run(has_argmax ? max_pool_kernel<T, 3, true> : max_pool_kernel<T, 3, false>, kMaxPool<T, 3>);
    } else {
      run(any_pool_kernel<T>, kAnyPool);
    }
  });
}

void average_pool(const Queue& queue, const Shape& input, const void* x, void* y) {
  const int64_t groups = input.c / kChannelGroup;
  with_type(queue.type, [&](auto is) {
    launch(queue, average_pool_kernel<TypeOf<decltype(is)>>, grid_of(input.n * groups), 0, x, y,
           input.n * groups, groups, input.h * input.w);
  });
}

void average_pool_gradient(const Queue& queue, const Shape& input, const void* dy, void* dx) {
  const int64_t groups = input.c / kChannelGroup;
  with_type(queue.type, [&](auto is) {
    launch(queue, average_pool_gradient_kernel<TypeOf<decltype(is)>>, grid_of(input.n * groups), 0,
           dy, dx, input.n * groups, groups, input.h * input.w);
  });
}

}  // namespace trainbench::cuda
// NOLINTEND(modernize-avoid-c-arrays)
