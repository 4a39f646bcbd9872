// The average pool and its gradient.
#include "kernels/cpu/ops/context.h"

namespace trainbench::cpu {
namespace {

template <typename T>
void average_pool(const Shape& shape, T* x, T* y) {
  const int64_t area = shape.h * shape.w;
  const float share = 1 / static_cast<float>(area);
  for (int64_t group = 0; group < shape.c; group += kChannelGroup) {
    std::array<float, kChannelGroup> sums{};
    for (int64_t pixel = 0; pixel < area; ++pixel) {
      for (int c = 0; c < kChannelGroup; ++c)
        sums[c] += static_cast<float>(x[(pixel * shape.c) + group + c]) * share;
    }
    for (int c = 0; c < kChannelGroup; ++c) y[group + c] = static_cast<T>(sums[c]);
  }
}

template <typename T>
void average_pool_gradient(const Shape& shape, T* dx, T* dy) {
  const int64_t area = shape.h * shape.w;
  const float share = 1 / static_cast<float>(area);
  for (int64_t c = 0; c < shape.c; ++c) dx[c] = static_cast<T>(static_cast<float>(dy[c]) * share);
  for (int64_t pixel = 1; pixel < area; ++pixel) std::copy_n(dx, shape.c, dx + (pixel * shape.c));
}

// Calls kernel(shape, one image of `whole`, that image's row of `pooled`).
template <typename T>
Launch over_images(const Context& context, TensorId whole, TensorId pooled,
                   void (*kernel)(const Shape&, T*, T*)) {
  return [kernel, &workers = context.workers, shape = context.b.shape(whole),
          images = context.b.at<T>(whole), rows = context.b.at<T>(pooled)] {
    workers.for_tasks(shape.n, [&](int64_t n, int) {
      kernel(shape, images + (n * shape.h * shape.w * shape.c), rows + (n * shape.c));
    });
  };
}

}  // namespace

Launch bind(const Context& context, const AveragePool& op) {
  return context.is_bf16() ? over_images(context, op.x, op.y, average_pool<BFloat16>)
                           : over_images(context, op.x, op.y, average_pool<float>);
}

Launch bind(const Context& context, const AveragePoolGradient& op) {
  return context.is_bf16() ? over_images(context, op.dx, op.dy, average_pool_gradient<BFloat16>)
                           : over_images(context, op.dx, op.dy, average_pool_gradient<float>);
}

}  // namespace trainbench::cpu
