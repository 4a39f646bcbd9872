// The average pool and its gradient.
#include "kernels/cpu/ops/context.h"

namespace trainbench::cpu {
namespace {

template <typename T>
void average_pool(Range outputs, AveragePool op, Shape whole, Shape pooled, const void* all_x,
                  void* all_y) {
  const int64_t channels = whole.c;
  const float share = 1 / static_cast<float>(op.rows * op.columns);
  Cursor at(pooled, outputs.begin);
  for (int64_t pixel = outputs.begin; pixel < outputs.end; ++pixel, at.advance(pooled)) {
    const T* window =
        static_cast<const T*>(all_x) + row_of(whole, at.n, at.h * op.rows, at.w * op.columns);
    T* y = static_cast<T*>(all_y) + (pixel * channels);
    for (int64_t group = 0; group < channels; group += kChannelGroup) {
      std::array<float, kChannelGroup> sums{};
      for (int64_t r = 0; r < op.rows; ++r) {
        const T* x = window + (r * whole.w * channels) + group;
        for (int64_t s = 0; s < op.columns; ++s, x += channels) {
          for (int c = 0; c < kChannelGroup; ++c) sums[c] += static_cast<float>(x[c]) * share;
        }
      }
      for (int c = 0; c < kChannelGroup; ++c) y[group + c] = static_cast<T>(sums[c]);
    }
  }
}

template <typename T>
void average_pool_gradient(Range inputs, AveragePoolGradient op, Shape whole, Shape pooled,
                           void* all_dx, const void* all_dy) {
  const int64_t channels = whole.c;
  const float share = 1 / static_cast<float>(op.rows * op.columns);
  Cursor at(whole, inputs.begin);
  for (int64_t pixel = inputs.begin; pixel < inputs.end; ++pixel, at.advance(whole)) {
    T* dx = static_cast<T*>(all_dx) + (pixel * channels);
    const int64_t h = at.h / op.rows;
    const int64_t w = at.w / op.columns;
    if (h >= pooled.h || w >= pooled.w) {
      std::fill_n(dx, channels, T{});
      continue;
    }
    const T* dy = static_cast<const T*>(all_dy) + row_of(pooled, at.n, h, w);
    for (int64_t c = 0; c < channels; ++c)
      dx[c] = static_cast<T>(static_cast<float>(dy[c]) * share);
  }
}

}  // namespace

Launch bind(const Context& context, const AveragePool& op) {
  const Binding& b = context.b;
  const auto kernel = context.is_bf16() ? average_pool<BFloat16> : average_pool<float>;
  return context.over_rows(b.shape(op.y).pixels(), op.rows * op.columns * b.shape(op.x).c, kernel,
                           op, b.shape(op.x), b.shape(op.y), b.at(op.x), b.at(op.y));
}

Launch bind(const Context& context, const AveragePoolGradient& op) {
  const Binding& b = context.b;
  const auto kernel =
      context.is_bf16() ? average_pool_gradient<BFloat16> : average_pool_gradient<float>;
  return context.over_rows(b.shape(op.dx).pixels(), b.shape(op.dx).c, kernel, op, b.shape(op.dx),
                           b.shape(op.dy), b.at(op.dx), b.at(op.dy));
}

}  // namespace trainbench::cpu
