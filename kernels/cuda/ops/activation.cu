// The passes that treat each element alone: norm, residual add and ReLU, and dropout.
#include "kernels/cuda/device/tiling.cuh"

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

constexpr int kDropoutBatch = 2;

template <typename T>
__global__ void __launch_bounds__(kThreads) dropout_kernel(DropoutArgs args) {
  const uint32_t key = dropout_key(args.controls->dropout_seed, args.layer);
  in_flat_batches<kDropoutBatch>(
      static_cast<int>(args.count / kChannelGroup),
      [&](int item) { return fetch<T>(args.x, item); },
      [&](int item, const Stored<T>& stored) {
        const Group x = unpack(stored);
        const Group y = each([&](int i) {
          return x.lane[i] *
                 (dropout_hash(key, (item * kChannelGroup) + i) >= args.threshold ? args.gain : 0);
        });
        store<T>(y, args.y, item);
      });
}

}  // namespace

void activate(const Queue& queue, const ActivateArgs& args) {
  const bool is_sum = args.second.x != nullptr;
  with_type(queue.type, [&](auto is) {
    using T = TypeOf<decltype(is)>;
    const Tiling tiling(queue, args.shape, is_sum ? kActivateSum<T> : kActivate<T>);
    launch(queue, is_sum ? activate_sum_kernel<T> : activate_kernel<T>, tiling.grid, 0, args,
           tiling);
  });
}

void dropout(const Queue& queue, const DropoutArgs& args) {
  with_type(queue.type, [&](auto is) {
    launch(queue, dropout_kernel<TypeOf<decltype(is)>>,
           flat_grid(queue, divide_up(args.count / kChannelGroup, kDropoutBatch)), 0, args);
  });
}

}  // namespace trainbench::cuda
