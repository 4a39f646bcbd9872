// Norm or bias, add, ReLU and max pool.
#include "kernels/cuda/device/tiling.cuh"

// NOLINTBEGIN(modernize-avoid-c-arrays): device code cannot call std::array's members.
namespace trainbench::cuda {
namespace {

template <typename T>
__device__ __forceinline__ void finish_activation(const ActivateArgs& args, Group y, unsigned at) {
  unsigned alive = 0;
#pragma unroll
  for (int i = 0; i < kChannelGroup; ++i) {
    const bool is_dead = y.lane[i] <= 0;  // Not a maximum, which would swallow a NaN.
    alive |= is_dead ? 0 : 1U << i;
    if (args.relu && is_dead) y.lane[i] = 0;
  }
  store<T>(y, args.y, at);
  if (args.mask != nullptr) args.mask[at] = static_cast<uint8_t>(alive);
}

template <typename T>
constexpr Occupancy kActivate = {4, kBatchOf<T, 4>};
template <typename T>
constexpr Occupancy kActivateSum = {3, kBatchOf<T, 2>};

template <typename T>
__global__ void __launch_bounds__(kThreads, kActivate<T>.blocks)
    activate_kernel(ActivateArgs args, Tiling tiling) {
  if (!tiling.is_active()) return;
  const Coefficients first(args.first, tiling.group());
  tiling.for_each_pixel<kActivate<T>.batch>(
      [&](int pixel) { return fetch<T>(args.first.x, tiling.at(pixel)); },
      [&](int pixel, const Stored<T>& x) {
        finish_activation<T>(args, first.apply(unpack(x)), tiling.at(pixel));
      });
}

template <typename T>
__global__ void __launch_bounds__(kThreads, kActivateSum<T>.blocks)
    activate_sum_kernel(ActivateArgs args, Tiling tiling) {
  struct Terms {
    Stored<T> first, second;
  };
  if (!tiling.is_active()) return;
  const Coefficients first(args.first, tiling.group());
  const Coefficients second(args.second, tiling.group());
  tiling.for_each_pixel<kActivateSum<T>.batch>(
      [&](int pixel) {
        return Terms{fetch<T>(args.first.x, tiling.at(pixel)),
                     fetch<T>(args.second.x, tiling.at(pixel))};
      },
      [&](int pixel, const Terms& terms) {
        const Group a = first.apply(unpack(terms.first));
        const Group b = second.apply(unpack(terms.second));
        finish_activation<T>(args, each([&](int i) { return a.lane[i] + b.lane[i]; }),
                             tiling.at(pixel));
      });
}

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

}  // namespace

Launch bind(const Context& context, const Activate& op) {
  const Queue& queue = context.queue;
  const ActivateArgs args = resolve(context.b, op);
  const bool is_sum = op.second.x != kNone;
  return with_type(queue.type, [&](auto is) {
    using T = TypeOf<decltype(is)>;
    const Tiling tiling(queue, args.shape, is_sum ? kActivateSum<T> : kActivate<T>);
    return bound(queue, is_sum ? activate_sum_kernel<T> : activate_kernel<T>, tiling.grid, 0, args,
                 tiling);
  });
}

Launch bind(const Context& context, const ActivatePool& op) {
  const Queue& queue = context.queue;
  const PoolArgs args = resolve(context.b, op);
  const bool has_argmax = op.argmax != kNone;
  const auto run = [&](auto kernel, Occupancy occupancy) {
    const Tiling tiling(queue, args.output, occupancy);
    return bound(queue, kernel, tiling.grid, 0, args, tiling, Locator(args.output));
  };
  return with_type(queue.type, [&](auto is) {
    using T = TypeOf<decltype(is)>;
    if (op.window.size == 2)
      return run(has_argmax ? max_pool_kernel<T, 2, true> : max_pool_kernel<T, 2, false>,
                 kMaxPool<T, 2>);
    if (op.window.size == 3)
      return run(has_argmax ? max_pool_kernel<T, 3, true> : max_pool_kernel<T, 3, false>,
                 kMaxPool<T, 3>);
    return run(any_pool_kernel<T>, kAnyPool);
  });
}

}  // namespace trainbench::cuda
// NOLINTEND(modernize-avoid-c-arrays)
