// Batch norm's forward statistics.
#include "kernels/cuda/sums.cuh"

namespace trainbench::cuda {
namespace {

template <typename Affine>
__device__ void store_affine(const StatisticsArgs& args, int channel, ScaleShift affine) {
  static_cast<Affine*>(args.scale)[channel] = static_cast<Affine>(affine.scale);
  static_cast<Affine*>(args.shift)[channel] = static_cast<Affine>(affine.shift);
}

template <typename T>
__global__ void __launch_bounds__(kThreads, 3)
    moments_kernel(const void* x, Tiling tiling, PartialSums partial) {
  Group sum{};
  Group squares{};
  if (tiling.is_active()) {
    const Group origin = load<T>(x, tiling.at(0));
#pragma unroll 4
    for (int pixel = tiling.first_pixel(); pixel < tiling.pixels; pixel += tiling.pixel_step()) {
      const Group value = load<T>(x, tiling.at(pixel));
      const Group offset = each([&](int i) { return value.lane[i] - origin.lane[i]; });
      sum = each([&](int i) { return sum.lane[i] + offset.lane[i]; });
      squares = each([&](int i) { return fmaf(offset.lane[i], offset.lane[i], squares.lane[i]); });
    }
  }
  partial.leave(tiling, 0, sum);
  partial.leave(tiling, 1, squares);
}

template <typename T, typename Affine>
__global__ void __launch_bounds__(kThreads)
    finish_moments_kernel(StatisticsArgs args, PartialSums partial) {
  const double sum = partial.total(0);
  const double squares = partial.total(1);
  if (!PartialSums::has_total()) return;
  const int c = PartialSums::channel();
  const auto origin = static_cast<float>(static_cast<const T*>(args.norm.x)[c]);
  store_affine<Affine>(args, c, finish_moments(args, c, origin, sum, squares));
}

template <typename Affine>
__global__ void __launch_bounds__(kThreads) from_sums_kernel(StatisticsArgs args) {
  for (int c = static_cast<int>(first_item()); c < args.shape.c;
       c += static_cast<int>(item_step())) {
    store_affine<Affine>(args, c, finish_moments(args, c, 0, args.sum[c], args.square_sum[c]));
  }
}

__global__ void __launch_bounds__(kThreads) from_running_kernel(StatisticsArgs args) {
  for (int c = static_cast<int>(first_item()); c < args.shape.c;
       c += static_cast<int>(item_step())) {
    store_affine<float>(args, c, running_affine(args, c));
  }
}

}  // namespace

int64_t partial_sum_floats(int multiprocessors) {
  // A wave of blocks, each at most 16 groups wide, or else one slice of the widest tensor.
  const int64_t wave = int64_t{multiprocessors} * kMostBlocksPerProcessor * 16 * kChannelGroup;
  return kMostSums * std::max(wave, kMaxSummedChannels);
}

void norm_from_batch(const Queue& queue, const StatisticsArgs& args, bool narrow_affine) {
  with_type(queue.type, [&](auto is) {
    using T = TypeOf<decltype(is)>;
    if (args.sum != nullptr) {
      launch(queue, narrow_affine ? from_sums_kernel<T> : from_sums_kernel<float>,
             flat_grid(queue, args.shape.c), 0, args);
      return;
    }
    const Tiling tiling(queue, args.shape, 3);
    const PartialSums partial(queue, tiling);
    launch(queue, moments_kernel<T>, tiling.grid, kTileSharedFloats, args.norm.x, tiling, partial);
    launch(queue, narrow_affine ? finish_moments_kernel<T, T> : finish_moments_kernel<T, float>,
           partial.finishing_grid(), kThreads, args, partial);
  });
}

void norm_from_running(const Queue& queue, const StatisticsArgs& args) {
  launch(queue, from_running_kernel, flat_grid(queue, args.shape.c), 0, args);
}

}  // namespace trainbench::cuda
