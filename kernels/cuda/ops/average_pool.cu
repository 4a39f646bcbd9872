// The average pool and its gradient.
#include "kernels/cuda/device/tiling.cuh"

namespace trainbench::cuda {
namespace {

// A thread has one item, which is one channel group of one pixel of `written`.
struct AverageArgs {
  Shape whole, pooled;
  Divisor rows, columns, groups;
  Locator locate_written;
  unsigned items;

  AverageArgs(const Shape& x, const Shape& y, const Shape& written, int64_t height, int64_t width)
      : whole(x),
        pooled(y),
        rows(height),
        columns(width),
        groups(x.c / kChannelGroup),
        locate_written(written),
        items(written.elements() / kChannelGroup) {}
};

template <typename T>
__global__ void __launch_bounds__(kThreads, 2)
    average_pool_kernel(const void* x, void* y, AverageArgs args) {
  constexpr int kBatch = 7;  // A row of ResNet's last stage.
  if (first_item() >= args.items) return;
  const auto item = static_cast<int>(first_item());
  const int groups = args.groups.value;
  const int pixel = args.groups.quotient(item);
  const Pixel at = args.locate_written(pixel);
  const int corner = pixel_at(args.whole, at.n, at.h * args.rows.value, at.w * args.columns.value);
  const int area = args.rows.value * args.columns.value;
  const int gap = static_cast<int>(args.whole.w) - args.columns.value;
  Group sum{};
  in_batches<kBatch>(
      {0, area, 1, kBatch},
      [&](int tap) {
        return fetch<T>(
            x, item + ((corner + tap + (args.columns.quotient(tap) * gap) - pixel) * groups));
      },
      [&](int /*tap*/, const Stored<T>& stored) {
        const Group value = unpack(stored);
        sum = each([&](int i) { return sum.lane[i] + value.lane[i]; });
      });
  store<T>(each([&](int i) { return sum.lane[i] / static_cast<float>(area); }), y, item);
}

template <typename T>
__global__ void __launch_bounds__(kThreads)
    average_pool_gradient_kernel(const void* dy, void* dx, AverageArgs args) {
  if (first_item() >= args.items) return;
  const auto item = static_cast<int>(first_item());
  const int pixel = args.groups.quotient(item);
  const Pixel at = args.locate_written(pixel);
  const int h = args.rows.quotient(at.h);
  const int w = args.columns.quotient(at.w);
  const float share = 1 / static_cast<float>(args.rows.value * args.columns.value);
  Group g{};
  if (h < args.pooled.h && w < args.pooled.w)
    g = load<T>(dy, item + ((pixel_at(args.pooled, at.n, h, w) - pixel) * args.groups.value));
  store<T>(each([&](int i) { return g.lane[i] * share; }), dx, item);
}

}  // namespace

Launch bind(const Context& context, const AveragePool& op) {
  const Binding& b = context.b;
  const AverageArgs args(b.shape(op.x), b.shape(op.y), b.shape(op.y), op.rows, op.columns);
  return with_type(context.queue.type, [&](auto is) {
    return bound(context.queue, average_pool_kernel<TypeOf<decltype(is)>>, grid_of(args.items), 0,
                 b.at(op.x), b.at(op.y), args);
  });
}

Launch bind(const Context& context, const AveragePoolGradient& op) {
  const Binding& b = context.b;
  const AverageArgs args(b.shape(op.dx), b.shape(op.dy), b.shape(op.dx), op.rows, op.columns);
  return with_type(context.queue.type, [&](auto is) {
    return bound(context.queue, average_pool_gradient_kernel<TypeOf<decltype(is)>>,
                 grid_of(args.items), 0, b.at(op.dy), b.at(op.dx), args);
  });
}

}  // namespace trainbench::cuda
