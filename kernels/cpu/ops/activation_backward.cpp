// An activation's two backward passes: the sums by channel, then batch norm's dx.
#include "kernels/cpu/channel_sums.h"
#include "kernels/cpu/rows-inl.h"
#include "kernels/shared/activation.h"

HWY_BEFORE_NAMESPACE();
namespace trainbench::cpu::HWY_NAMESPACE {
namespace {

// Where one pixel of dy starts, in each of its two parts.
struct Parts {
  int64_t row;
  int64_t second_row;  // -1 where the second part is zero.

  Parts() = default;
  HWY_INLINE Parts(const UpstreamArgs& up, int64_t n, int h, int w)
      : row(row_of(up.dy_shape, n, h, w)), second_row(up.dy2 == nullptr ? -1 : row) {
    const int stride = up.dy2_stride;
    if (up.dy2 == nullptr || stride == 1) return;
    const bool is_stored = h % stride == 0 && w % stride == 0;
    second_row = is_stored ? row_of(up.dy2_shape, n, h / stride, w / stride) : -1;
  }
  template <typename R>
  [[nodiscard]] HWY_INLINE Vec<R> sum(const UpstreamArgs& up, int64_t c) const {
    const auto first = R::get(up.dy, row + c);
    return second_row < 0 ? first : hn::Add(first, R::get(up.dy2, second_row + c));
  }
};

template <typename R, typename Visit>
HWY_INLINE void unpool(const UpstreamArgs& up, const Cursor& cursor, int64_t row, Visit visit) {
  Window pool = up.pool;
  const auto cover = [&](int64_t position, int64_t outputs) HWY_ATTR {
    // With the usual stride as a constant, the divisions become shifts.
    return pool.stride == 2 ? covering({pool.size, 2, pool.pad}, position, outputs)
                            : covering(pool, position, outputs);
  };
  const Covering rows = cover(cursor.h, up.dy_shape.h);
  const Covering columns = cover(cursor.w, up.dy_shape.w);
  // An argmax is a byte, so fewer windows than this cover a pixel.
  std::array<Parts, kNoArgmax> windows;
  std::array<int, kNoArgmax> places;
  int count = 0;
  for (int h = rows.first; h <= rows.last; ++h) {
    for (int w = columns.first; w <= columns.last; ++w, ++count) {
      windows[count] = Parts(up, cursor.n, h, w);
      places[count] = ((cursor.h + pool.pad - (h * pool.stride)) * pool.size) + cursor.w +
                      pool.pad - (w * pool.stride);
    }
  }
  for (int64_t c = 0; c < up.shape.c; c += R::kWidth) {
    Vec<R> g = R::all(0);
    for (int i = 0; i < count; ++i) {
      const auto argmax =
          hn::PromoteTo(R::kInts, hn::LoadU(R::kBytes, up.argmax + windows[i].row + c));
      const auto won = hn::RebindMask(R::kFloats, hn::Eq(argmax, hn::Set(R::kInts, places[i])));
      g = hn::Add(g, hn::IfThenElseZero(won, windows[i].template sum<R>(up, c)));
    }
    visit(row, c, g);
  }
}

// Calls visit(row, c, gradient) for each vector of the pixels.
template <typename R, typename Visit>
HWY_INLINE void for_each_gradient(const UpstreamArgs& up, Range pixels, Visit visit) {
  const int64_t channels = up.shape.c;
  Cursor cursor(up.shape, pixels.begin);
  for (int64_t row = pixels.begin * channels; row < pixels.end * channels;
       row += channels, cursor.advance(up.shape)) {
    if (up.argmax != nullptr) {
      unpool<R>(up, cursor, row, visit);
      continue;
    }
    const Parts parts(up, cursor.n, static_cast<int>(cursor.h), static_cast<int>(cursor.w));
    for (int64_t c = 0; c < channels; c += R::kWidth) {
      const auto g = parts.template sum<R>(up, c);
      visit(row, c, up.mask == nullptr ? g : hn::IfThenElseZero(R::load_mask(up.mask, row + c), g));
    }
  }
}

// Totals: g, then g * (x - mean) for each norm.
template <typename R>
HWY_FLATTEN void sum_gradients(GradientArgs args, Range pixels, const RowScratch& scratch) {
  const int64_t channels = args.upstream.shape.c;
  float* sums = scratch.recent;
  const auto add_norm = [&](int i, int64_t row, int64_t c, Vec<R> g) HWY_ATTR {
    const auto centred = hn::Sub(R::get(args.norms[i].x, row + c), R::at(args.norms[i].mean, c));
    R::accumulate(g, centred, sums + ((i + 1) * channels), c);
  };
  for (int64_t begin = pixels.begin; begin < pixels.end;
       begin += RowScratch::kPixelsBetweenFlushes) {
    for_each_gradient<R>(args.upstream,
                         {begin, std::min(begin + RowScratch::kPixelsBetweenFlushes, pixels.end)},
                         [&](int64_t row, int64_t c, Vec<R> g) HWY_ATTR {
                           R::accumulate(g, R::all(1), sums, c);
                           if (args.norm_count > 0) add_norm(0, row, c, g);
                           if (args.norm_count > 1) add_norm(1, row, c, g);
                           if (args.g != nullptr) R::put(g, args.g, row + c);
                         });
    scratch.flush((1 + args.norm_count) * channels);
  }
}

template <typename R>
HWY_FLATTEN void norm_gradient(Range pixels, GradientArgs args) {
  const auto apply = [](const NormArgs& norm, int64_t row, int64_t c, Vec<R> g) HWY_ATTR {
    const auto rest =
        hn::MulAdd(R::get(norm.x, row + c), R::at(norm.dx_of_x, c), R::at(norm.dx_constant, c));
    R::put(hn::MulAdd(g, R::at(norm.dx_of_g, c), rest), norm.dx, row + c);
  };
  for_each_gradient<R>(args.upstream, pixels, [&](int64_t row, int64_t c, Vec<R> g) HWY_ATTR {
    apply(args.norms[0], row, c, g);
    if (args.norm_count > 1) apply(args.norms[1], row, c, g);
  });
}

SumKernel<GradientArgs> pick_sum_gradients(const Context& context, int64_t width) {
  return with_rows(context, width, []<typename R>(R) { return sum_gradients<R>; });
}

Launch bind_norm_gradient(const Context& context, const NormGradient& op) {
  const Shape shape = op.upstream.shape;
  const auto kernel = with_rows(context, shape.c, []<typename R>(R) { return norm_gradient<R>; });
  return context.over_rows(shape.pixels(), shape.c, kernel, resolve(context.b, op));
}

}  // namespace
}  // namespace trainbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TRAINBENCH_DISPATCH(NormGradient, bind_norm_gradient)

#if HWY_ONCE
namespace trainbench::cpu {

HWY_EXPORT(pick_sum_gradients);

Launch bind(const Context& context, const ActivationBackward& op) {
  const Shape shape = op.upstream.shape;
  return [args = resolve(context.b, op), shape, sums = ChannelSums(context.workers, shape),
          kernel = HWY_DYNAMIC_DISPATCH(pick_sum_gradients)(context, shape.c)] {
    sums.run(kernel, args);
    for (int c = 0; c < shape.c; ++c) {
      const double sum = sums.total(0, c);
      if (args.d_bias != nullptr) args.d_bias[c] = static_cast<float>(sum);
      for (int i = 0; i < args.norm_count; ++i) {
        finish_norm_gradient(args.norms[i], c, static_cast<double>(shape.pixels()), sum,
                             sums.total(i + 1, c));
      }
    }
  };
}

}  // namespace trainbench::cpu
#endif
