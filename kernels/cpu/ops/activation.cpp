// Norm or bias, add, ReLU and max pool.
#include <limits>

#include "kernels/cpu/rows-inl.h"
#include "kernels/shared/activation.h"

HWY_BEFORE_NAMESPACE();
namespace trainbench::cpu::HWY_NAMESPACE {
namespace {

template <typename R>
HWY_INLINE Vec<R> term_of(const TermArgs& term, int64_t row, int64_t c) {
  const auto x = R::get(term.x, row + c);
  if (term.scale != nullptr) return hn::MulAdd(x, R::at(term.scale, c), R::at(term.shift, c));
  return term.shift != nullptr ? hn::Add(x, R::at(term.shift, c)) : x;
}

template <typename R>
void activate(Range pixels, ActivateArgs args) {
  const int64_t channels = args.shape.c;
  for (int64_t row = pixels.begin * channels; row < pixels.end * channels; row += channels) {
    for (int64_t c = 0; c < channels; c += R::kWidth) {
      Vec<R> y = term_of<R>(args.first, row, c);
      if (args.second.x != nullptr) y = hn::Add(y, term_of<R>(args.second, row, c));
      const auto dead = hn::Le(y, R::all(0));  // Not a maximum, which would swallow a NaN.
      R::put(args.relu ? hn::IfThenZeroElse(dead, y) : y, args.y, row + c);
      if (args.mask != nullptr) R::store_mask(hn::Not(dead), args.mask, row + c);
    }
  }
}

template <typename R>
HWY_INLINE void pool_window(const PoolArgs& args, int64_t corner, Range rows, Range columns,
                            int64_t row, int64_t c) {
  const auto scale = args.term.scale != nullptr ? R::at(args.term.scale, c) : R::all(1);
  const auto shift = args.term.shift != nullptr ? R::at(args.term.shift, c) : R::all(0);
  // Starting from zero applies the ReLU.
  Vec<R> best = R::all(args.relu ? 0 : -std::numeric_limits<float>::infinity());
  auto place = hn::Set(R::kInts, kNoArgmax);
  for (int64_t r = rows.begin; r < rows.end; ++r) {
    int64_t source = corner + (((r * args.input.w) + columns.begin) * args.input.c);
    auto tap = hn::Set(R::kInts, static_cast<int32_t>((r * args.window.size) + columns.begin));
    for (int64_t s = columns.begin; s < columns.end; ++s, source += args.input.c) {
      const auto x = hn::MulAdd(R::get(args.term.x, source), scale, shift);
      place = hn::IfThenElse(hn::RebindMask(R::kInts, hn::Gt(x, best)), tap, place);
      // Not a maximum, which would swallow a NaN.
      best = hn::IfThenElse(hn::Or(hn::Gt(x, best), hn::IsNaN(x)), x, best);
      tap = hn::Add(tap, hn::Set(R::kInts, 1));
    }
  }
  R::put(best, args.y, row + c);
  if (args.argmax != nullptr) {
    hn::StoreU(hn::DemoteTo(R::kBytes, place), R::kBytes, args.argmax + row + c);
  }
}

template <typename R>
void activate_pool(Range pixels, PoolArgs args) {
  const int size = args.window.size;
  Cursor cursor(args.output, pixels.begin);
  for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel, cursor.advance(args.output)) {
    const int64_t top = (cursor.h * args.window.stride) - args.window.pad;
    const int64_t left = (cursor.w * args.window.stride) - args.window.pad;
    const Range rows{std::max<int64_t>(-top, 0), std::min<int64_t>(size, args.input.h - top)};
    const Range columns{std::max<int64_t>(-left, 0), std::min<int64_t>(size, args.input.w - left)};
    const int64_t corner = row_of(args.input, cursor.n, top, left);
    for (int64_t c = 0; c < args.input.c; c += R::kWidth) {
      pool_window<R>(args, corner + c, rows, columns, pixel * args.input.c, c);
    }
  }
}

Launch bind_activate(const Context& context, const Activate& op) {
  const Shape y = context.b.shape(op.y);
  const auto kernel = with_rows(context, y.c, []<typename R>(R) { return activate<R>; });
  return context.over_rows(y.pixels(), y.c, kernel, resolve(context.b, op));
}

Launch bind_activate_pool(const Context& context, const ActivatePool& op) {
  const Shape y = context.b.shape(op.y);
  const auto kernel = with_rows(context, y.c, []<typename R>(R) { return activate_pool<R>; });
  return context.over_rows(y.pixels(), y.c, kernel, resolve(context.b, op));
}

}  // namespace
}  // namespace trainbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TRAINBENCH_DISPATCH(Activate, bind_activate)
TRAINBENCH_DISPATCH(ActivatePool, bind_activate_pool)
