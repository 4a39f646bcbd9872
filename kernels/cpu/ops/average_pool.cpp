// The average pool and its gradient.
#include "kernels/cpu/ops/context.h"

namespace trainbench::cpu {
namespace {

struct AverageArgs {
  Shape whole, pooled;
  void* x;  // In the gradient, these are dx and dy.
  void* y;
  int64_t rows, columns;

  [[nodiscard]] float share() const { return 1 / static_cast<float>(rows * columns); }
};

template <typename T>
void average_pool(const AverageArgs& args, Range outputs) {
  const int64_t channels = args.whole.c;
  const float share = args.share();
  Cursor at(args.pooled, outputs.begin);
  for (int64_t pixel = outputs.begin; pixel < outputs.end; ++pixel, at.advance(args.pooled)) {
    const T* window =
        static_cast<T*>(args.x) + row_of(args.whole, at.n, at.h * args.rows, at.w * args.columns);
    T* y = static_cast<T*>(args.y) + (pixel * channels);
    for (int64_t group = 0; group < channels; group += kChannelGroup) {
      std::array<float, kChannelGroup> sums{};
      for (int64_t r = 0; r < args.rows; ++r) {
        const T* x = window + (r * args.whole.w * channels) + group;
        for (int64_t s = 0; s < args.columns; ++s, x += channels) {
          for (int c = 0; c < kChannelGroup; ++c) sums[c] += static_cast<float>(x[c]) * share;
        }
      }
      for (int c = 0; c < kChannelGroup; ++c) y[group + c] = static_cast<T>(sums[c]);
    }
  }
}

template <typename T>
void average_pool_gradient(const AverageArgs& args, Range inputs) {
  const int64_t channels = args.whole.c;
  const float share = args.share();
  Cursor at(args.whole, inputs.begin);
  for (int64_t pixel = inputs.begin; pixel < inputs.end; ++pixel, at.advance(args.whole)) {
    T* dx = static_cast<T*>(args.x) + (pixel * channels);
    const int64_t h = at.h / args.rows;
    const int64_t w = at.w / args.columns;
    if (h >= args.pooled.h || w >= args.pooled.w) {
      std::fill_n(dx, channels, T{});
      continue;
    }
    const T* dy = static_cast<T*>(args.y) + row_of(args.pooled, at.n, h, w);
    for (int64_t c = 0; c < channels; ++c)
      dx[c] = static_cast<T>(static_cast<float>(dy[c]) * share);
  }
}

}  // namespace

Launch bind(const Context& context, const AveragePool& op) {
  const Binding& b = context.b;
  const AverageArgs args{b.shape(op.x), b.shape(op.y), b.at(op.x), b.at(op.y), op.rows, op.columns};
  return context.over_rows(args.pooled.pixels(), op.rows * op.columns * args.whole.c, args,
                           context.is_bf16() ? average_pool<BFloat16> : average_pool<float>);
}

Launch bind(const Context& context, const AveragePoolGradient& op) {
  const Binding& b = context.b;
  const AverageArgs args{b.shape(op.dx), b.shape(op.dy), b.at(op.dx),
                         b.at(op.dy),    op.rows,        op.columns};
  return context.over_rows(
      args.whole.pixels(), args.whole.c, args,
      context.is_bf16() ? average_pool_gradient<BFloat16> : average_pool_gradient<float>);
}

}  // namespace trainbench::cpu
