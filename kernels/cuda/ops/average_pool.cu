// The average pool and its gradient.
#include "kernels/cuda/device/device.cuh"

namespace trainbench::cuda {
namespace {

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

Launch bind(const Context& context, const AveragePool& op) {
  const Binding& b = context.b;
  const Queue& queue = context.queue;
  const Shape x = b.shape(op.x);
  const int64_t groups = x.c / kChannelGroup;
  return with_type(queue.type, [&](auto is) {
    using T = TypeOf<decltype(is)>;
    return bound(queue, average_pool_kernel<T>, grid_of(x.n * groups), 0, b.at(op.x), b.at(op.y),
                 x.n * groups, groups, x.h * x.w);
  });
}

Launch bind(const Context& context, const AveragePoolGradient& op) {
  const Binding& b = context.b;
  const Queue& queue = context.queue;
  const Shape x = b.shape(op.dx);
  const int64_t groups = x.c / kChannelGroup;
  return with_type(queue.type, [&](auto is) {
    using T = TypeOf<decltype(is)>;
    return bound(queue, average_pool_gradient_kernel<T>, grid_of(x.n * groups), 0, b.at(op.dy),
                 b.at(op.dx), x.n * groups, groups, x.h * x.w);
  });
}

}  // namespace trainbench::cuda
