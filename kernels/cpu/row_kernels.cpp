#include "kernels/cpu/row_kernels.h"

#include <algorithm>
#include <array>
#include <limits>

#include "kernels/formulas.h"

// Highway includes this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/row_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace trainbench::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// These kernels wait on memory, so vectors wider than a channel group would gain nothing.
using Floats = hn::CappedTag<float, kChannelGroup>;
using Ints = hn::RebindToSigned<Floats>;
using Bytes = hn::Rebind<uint8_t, Floats>;
using Vector = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());
constexpr int64_t kPixelsBetweenFlushes = 64;

HWY_INLINE Vector load(const void* base, int64_t index) {
  return hn::LoadU(Floats(), static_cast<const float*>(base) + index);
}
HWY_INLINE void store(Vector value, void* base, int64_t index) {
  hn::StoreU(value, Floats(), static_cast<float*>(base) + index);
}
HWY_INLINE Vector all(float value) { return hn::Set(Floats(), value); }

HWY_INLINE Vector load_term(const TermArgs& term, int64_t row, int64_t c) {
  const Vector x = load(term.x, row + c);
  if (term.scale != nullptr) return hn::MulAdd(x, load(term.scale, c), load(term.shift, c));
  return term.shift != nullptr ? hn::Add(x, load(term.shift, c)) : x;
}

HWY_INLINE int64_t row_of(const Shape& shape, int64_t n, int64_t h, int64_t w) {
  return ((((n * shape.h) + h) * shape.w) + w) * shape.c;
}

// Kernels copy their arguments, or every byte they store could alias them and force a reload.
void activate(const ActivateArgs& arguments, Range pixels) {
  const ActivateArgs args = arguments;
  const int64_t channels = args.shape.c;
  for (int64_t row = pixels.begin * channels; row < pixels.end * channels; row += channels) {
    for (int64_t group = 0; group < channels; group += kChannelGroup) {
      unsigned dead_bits = 0;
      for (int64_t lane = 0; lane < kChannelGroup; lane += kLanes) {
        Vector y = load_term(args.first, row, group + lane);
        if (args.second.x != nullptr) y = hn::Add(y, load_term(args.second, row, group + lane));
        const auto dead = hn::Le(y, all(0));  // Not a maximum, which would swallow a NaN.
        store(args.relu ? hn::IfThenZeroElse(dead, y) : y, args.y, row + group + lane);
        std::array<uint8_t, 8> bits;
        hn::StoreMaskBits(Floats(), dead, bits.data());
        dead_bits |= unsigned{bits[0]} << lane;
      }
      if (args.mask != nullptr) {
        args.mask[static_cast<uint64_t>(row + group) / kChannelGroup] = ~dead_bits;
      }
    }
  }
}

void activate_pool(const PoolArgs& arguments, Range pixels) {
  const PoolArgs args = arguments;
  const int size = args.window.size;
  Cursor at(args.output, pixels.begin);
  for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel, at.advance(args.output)) {
    const int64_t top = (at.h * args.window.stride) - args.window.pad;
    const int64_t left = (at.w * args.window.stride) - args.window.pad;
    const Range rows{std::max<int64_t>(-top, 0), std::min<int64_t>(size, args.input.h - top)};
    const Range columns{std::max<int64_t>(-left, 0), std::min<int64_t>(size, args.input.w - left)};
    const int64_t corner = row_of(args.input, at.n, top, left);
    for (int64_t c = 0; c < args.input.c; c += kLanes) {
      const Vector scale = args.term.scale != nullptr ? load(args.term.scale, c) : all(1);
      const Vector shift = args.term.shift != nullptr ? load(args.term.shift, c) : all(0);
      // Starting from zero applies the ReLU.
      Vector best = all(args.relu ? 0 : -std::numeric_limits<float>::infinity());
      auto place = hn::Set(Ints(), kNoArgmax);
      for (int64_t r = rows.begin; r < rows.end; ++r) {
        int64_t source = corner + (((r * args.input.w) + columns.begin) * args.input.c) + c;
        auto tap = hn::Set(Ints(), static_cast<int32_t>((r * size) + columns.begin));
        for (int64_t s = columns.begin; s < columns.end; ++s, source += args.input.c) {
          const Vector x = hn::MulAdd(load(args.term.x, source), scale, shift);
          place = hn::IfThenElse(hn::RebindMask(Ints(), hn::Gt(x, best)), tap, place);
          best = hn::Max(best, x);
          tap = hn::Add(tap, hn::Set(Ints(), 1));
        }
      }
      const int64_t index = (pixel * args.input.c) + c;
      store(best, args.y, index);
      if (args.argmax != nullptr) {
        hn::StoreU(hn::DemoteTo(Bytes(), place), Bytes(), args.argmax + index);
      }
    }
  }
}

HWY_INLINE void flush_sums(const RowScratch& scratch, int64_t count) {
  for (int64_t i = 0; i < count; ++i) scratch.totals[i] += scratch.recent[i];
  std::fill_n(scratch.recent, count, 0.0F);
}

HWY_INLINE void accumulate(Vector a, Vector b, float* sums, int64_t c) {
  store(hn::MulAdd(a, b, load(sums, c)), sums, c);
}

void sum_moments(const StatisticsArgs& args, Range pixels, const RowScratch& scratch) {
  const int64_t channels = args.shape.c;
  const void* x = args.norm.x;
  float* sums = scratch.recent;
  for (int64_t begin = pixels.begin; begin < pixels.end; begin += kPixelsBetweenFlushes) {
    const int64_t end = std::min(begin + kPixelsBetweenFlushes, pixels.end);
    for (int64_t row = begin * channels; row < end * channels; row += channels) {
      for (int64_t c = 0; c < channels; c += kLanes) {
        const Vector offset = hn::Sub(load(x, row + c), load(x, c));
        accumulate(offset, all(1), sums, c);
        accumulate(offset, offset, sums + channels, c);
      }
    }
    flush_sums(scratch, 2 * channels);
  }
}

// The second share's row at a pixel of dy, or null where it is zero.
HWY_INLINE const float* second_share(const UpstreamArgs& up, int64_t n, int h, int w) {
  const int stride = up.dy2_stride;
  if (up.dy2 == nullptr || h % stride != 0 || w % stride != 0) return nullptr;
  return static_cast<const float*>(up.dy2) + row_of(up.dy2_shape, n, h / stride, w / stride);
}

HWY_INLINE Vector load_shares(const float* dy, const float* dy2, int64_t c) {
  return dy2 == nullptr ? load(dy, c) : hn::Add(load(dy, c), load(dy2, c));
}

HWY_INLINE void unpool_row(const UpstreamArgs& up, const Cursor& at, float* g) {
  const int64_t channels = up.shape.c;
  const Covering rows = covering(up.pool, static_cast<int>(at.h), static_cast<int>(up.dy_shape.h));
  const Covering columns =
      covering(up.pool, static_cast<int>(at.w), static_cast<int>(up.dy_shape.w));
  bool is_first = true;
  for (int h = rows.first; h <= rows.last; ++h) {
    for (int w = columns.first; w <= columns.last; ++w, is_first = false) {
      const int r = static_cast<int>(at.h) + up.pool.pad - (h * up.pool.stride);
      const int s = static_cast<int>(at.w) + up.pool.pad - (w * up.pool.stride);
      const auto place = hn::Set(Ints(), (r * up.pool.size) + s);
      const int64_t row = row_of(up.dy_shape, at.n, h, w);
      const float* dy = static_cast<const float*>(up.dy) + row;
      const float* dy2 = second_share(up, at.n, h, w);
      for (int64_t c = 0; c < channels; c += kLanes) {
        const auto argmax = hn::PromoteTo(Ints(), hn::LoadU(Bytes(), up.argmax + row + c));
        const Vector share = hn::IfThenElseZero(hn::RebindMask(Floats(), hn::Eq(argmax, place)),
                                                load_shares(dy, dy2, c));
        store(is_first ? share : hn::Add(share, load(g, c)), g, c);
      }
    }
  }
  if (is_first) std::fill_n(g, channels, 0.0F);
}

// Returns one pixel's gradient: in `g`, or in dy itself if there is nothing to apply.
HWY_INLINE const float* upstream_row(const UpstreamArgs& up, const Cursor& at, int64_t row,
                                     float* g) {
  if (up.argmax != nullptr) {
    unpool_row(up, at, g);
    return g;
  }
  const float* dy = static_cast<const float*>(up.dy) + row;
  if (up.mask == nullptr && up.dy2 == nullptr) return dy;
  const float* dy2 = second_share(up, at.n, static_cast<int>(at.h), static_cast<int>(at.w));
  static constexpr std::array<int32_t, kChannelGroup> kBits = {1, 2, 4, 8, 16, 32, 64, 128};
  for (int64_t group = 0; group < up.shape.c; group += kChannelGroup) {
    const uint64_t byte = static_cast<uint64_t>(row + group) / kChannelGroup;
    const auto bits = hn::Set(Ints(), up.mask == nullptr ? 255 : up.mask[byte]);
    for (int64_t lane = 0; lane < kChannelGroup; lane += kLanes) {
      const auto alive = hn::TestBit(bits, hn::LoadU(Ints(), kBits.data() + lane));
      store(hn::IfThenElseZero(hn::RebindMask(Floats(), alive), load_shares(dy, dy2, group + lane)),
            g, group + lane);
    }
  }
  return g;
}

void gather_gradient(const GradientArgs& arguments, Range pixels, const RowScratch& scratch) {
  const GradientArgs args = arguments;
  const Shape& shape = args.upstream.shape;
  float* sums = scratch.recent;
  Cursor at(shape, pixels.begin);
  for (int64_t begin = pixels.begin; begin < pixels.end; begin += kPixelsBetweenFlushes) {
    const int64_t end = std::min(begin + kPixelsBetweenFlushes, pixels.end);
    for (int64_t row = begin * shape.c; row < end * shape.c; row += shape.c, at.advance(shape)) {
      const float* g =
          upstream_row(args.upstream, at, row,
                       args.g != nullptr ? static_cast<float*>(args.g) + row : scratch.row);
      for (int64_t c = 0; c < shape.c; c += kLanes) accumulate(load(g, c), all(1), sums, c);
      for (int i = 0; i < args.norm_count; ++i) {
        const NormArgs& norm = args.norms[i];
        for (int64_t c = 0; c < shape.c; c += kLanes) {
          accumulate(load(g, c), hn::Sub(load(norm.x, row + c), load(norm.mean, c)),
                     sums + ((i + 1) * shape.c), c);
        }
      }
    }
    flush_sums(scratch, (1 + args.norm_count) * shape.c);
  }
}

void norm_gradient(const GradientArgs& arguments, Range pixels, const RowScratch& scratch) {
  const UpstreamArgs up = arguments.upstream;
  const Shape& shape = up.shape;
  Cursor at(shape, pixels.begin);
  for (int64_t row = pixels.begin * shape.c; row < pixels.end * shape.c;
       row += shape.c, at.advance(shape)) {
    const float* g = upstream_row(up, at, row, scratch.row);
    for (int i = 0; i < arguments.norm_count; ++i) {
      const NormArgs norm = arguments.norms[i];
      for (int64_t c = 0; c < shape.c; c += kLanes) {
        const Vector rest =
            hn::MulAdd(load(norm.x, row + c), load(norm.dx_of_x, c), load(norm.dx_constant, c));
        store(hn::MulAdd(load(g, c), load(norm.dx_of_g, c), rest), norm.dx, row + c);
      }
    }
  }
}

// dropout_hash(), a vector at a time.
void dropout(const DropoutArgs& arguments, Range elements) {
  const DropoutArgs args = arguments;
  const hn::RebindToUnsigned<Floats> words;
  const auto lanes = hn::Iota(words, 0);
  const auto key = hn::Set(words, dropout_key(args.controls->dropout_seed, args.layer));
  for (int64_t i = elements.begin; i < elements.end; i += kLanes) {
    auto x = hn::Xor(hn::Mul(hn::Add(lanes, hn::Set(words, static_cast<uint32_t>(i))),
                             hn::Set(words, kPositionFactor)),
                     key);
    x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(words, kFirstScrambleFactor));
    x = hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(words, kSecondScrambleFactor));
    const auto dropped = hn::Lt(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(words, args.threshold));
    store(hn::Mul(load(args.x, i),
                  hn::IfThenZeroElse(hn::RebindMask(Floats(), dropped), all(args.gain))),
          args.y, i);
  }
}

void update(const UpdateArgs& arguments, Range elements) {
  const UpdateArgs args = arguments;
  const Vector rate = all(args.controls->learning_rate);
  const Vector unscale = all(1 / args.state->loss_scale);
  const Vector rho = all(kAdadeltaRho);
  const Vector rest = all(1 - kAdadeltaRho);
  const Vector epsilon = all(kAdadeltaEpsilon);
  for (int64_t i = elements.begin; i < elements.end; i += kLanes) {
    const Vector weight = load(args.weights, i);
    const Vector g = hn::MulAdd(weight, all(args.optimizer.weight_decay),
                                hn::Mul(load(args.gradients, i), unscale));
    Vector step = hn::MulAdd(load(args.moment, i), all(args.optimizer.momentum), g);
    Vector moment = step;
    if (args.optimizer.kind == OptimizerKind::kAdadelta) {
      const Vector past = load(args.second_moment, i);
      moment = hn::MulAdd(rho, load(args.moment, i), hn::Mul(rest, hn::Mul(g, g)));
      step = hn::Mul(g, hn::Sqrt(hn::Div(hn::Add(past, epsilon), hn::Add(moment, epsilon))));
      store(hn::MulAdd(rho, past, hn::Mul(rest, hn::Mul(step, step))), args.second_moment, i);
    }
    store(moment, args.moment, i);
    store(hn::NegMulAdd(rate, step, weight), args.weights, i);
  }
}

RowKernels row_table() {
  return {hwy::TargetName(HWY_TARGET),
          activate,
          activate_pool,
          sum_moments,
          gather_gradient,
          norm_gradient,
          dropout,
          update};
}

}  // namespace
}  // namespace trainbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainbench::cpu {

HWY_EXPORT(row_table);
RowKernels row_kernels() { return HWY_DYNAMIC_DISPATCH(row_table)(); }

}  // namespace trainbench::cpu
#endif
