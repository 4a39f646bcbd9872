#include "kernels/cpu/row_kernels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "kernels/formulas.h"

// Highway includes this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/row_kernels.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainbench::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPixelsBetweenFlushes = 64;
constexpr int64_t kPrefetchBytes = 2048;

// T is the type of the activations, and D is a vector whose lanes divide their channels.
// Kernels copy their arguments, or every byte they store could alias them and force a reload.
template <typename T, typename D>
class Kernels {
 public:
  static RowKernels table() {
    return {kWidth,        activate, activate_pool, sum_moments,       gather_gradient,
            norm_gradient, dropout,  update,        convert<T, float>, convert<float, T>};
  }

 private:
  using V = hn::Vec<D>;
  using Ints = hn::RebindToSigned<D>;
  using Bytes = hn::Rebind<uint8_t, D>;
  static constexpr int64_t kWidth = hn::MaxLanes(D());

  static HWY_INLINE V all(float value) { return hn::Set(D(), value); }
  static HWY_INLINE V at(const float* base, int64_t index) { return load(D(), base + index); }
  static HWY_INLINE V get(const void* base, int64_t index) {
    const T* place = static_cast<const T*>(base) + index;
    // The hardware's own prefetching stops at each page, and falls behind a pool's windows.
    __builtin_prefetch(reinterpret_cast<const char*>(place) + kPrefetchBytes);
    return load(D(), place);
  }
  static HWY_INLINE void put(V value, void* base, int64_t index) {
    T* place = static_cast<T*>(base) + index;
    __builtin_prefetch(reinterpret_cast<const char*>(place) + kPrefetchBytes);
    store(value, D(), place);
  }

  // A mask has a bit an element. A vector narrower than a byte must be stored in order.
  static HWY_INLINE hn::Mask<D> load_mask(const uint8_t* mask, uint64_t index) {
    std::array<uint8_t, 8> bits{};
    std::memcpy(bits.data(), mask + (index / 8), divide_up(kWidth, 8));
    if constexpr (kWidth < 8) bits[0] >>= index % 8;
    return hn::LoadMaskBits(D(), bits.data());
  }
  static HWY_INLINE void store_mask(hn::Mask<D> alive, uint8_t* mask, uint64_t index) {
    std::array<uint8_t, 8> bits;
    hn::StoreMaskBits(D(), alive, bits.data());
    if (kWidth < 8 && index % 8 != 0) bits[0] = mask[index / 8] | (bits[0] << (index % 8));
    std::memcpy(mask + (index / 8), bits.data(), divide_up(kWidth, 8));
  }

  static HWY_INLINE V term_of(const TermArgs& term, int64_t row, int64_t c) {
    const V x = get(term.x, row + c);
    if (term.scale != nullptr) return hn::MulAdd(x, at(term.scale, c), at(term.shift, c));
    return term.shift != nullptr ? hn::Add(x, at(term.shift, c)) : x;
  }

  static void activate(const ActivateArgs& arguments, Range pixels) {
    const ActivateArgs args = arguments;
    const int64_t channels = args.shape.c;
    for (int64_t row = pixels.begin * channels; row < pixels.end * channels; row += channels) {
      for (int64_t c = 0; c < channels; c += kWidth) {
        V y = term_of(args.first, row, c);
        if (args.second.x != nullptr) y = hn::Add(y, term_of(args.second, row, c));
        const auto dead = hn::Le(y, all(0));  // Not a maximum, which would swallow a NaN.
        put(args.relu ? hn::IfThenZeroElse(dead, y) : y, args.y, row + c);
        if (args.mask != nullptr) store_mask(hn::Not(dead), args.mask, row + c);
      }
    }
  }

  static void activate_pool(const PoolArgs& arguments, Range pixels) {
    const PoolArgs args = arguments;
    const int size = args.window.size;
    Cursor cursor(args.output, pixels.begin);
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel, cursor.advance(args.output)) {
      const int64_t top = (cursor.h * args.window.stride) - args.window.pad;
      const int64_t left = (cursor.w * args.window.stride) - args.window.pad;
      const Range rows{std::max<int64_t>(-top, 0), std::min<int64_t>(size, args.input.h - top)};
      const Range columns{std::max<int64_t>(-left, 0),
                          std::min<int64_t>(size, args.input.w - left)};
      const int64_t corner = row_of(args.input, cursor.n, top, left);
      for (int64_t c = 0; c < args.input.c; c += kWidth) {
        pool_window(args, corner + c, rows, columns, pixel * args.input.c, c);
      }
    }
  }

  static HWY_INLINE void pool_window(const PoolArgs& args, int64_t corner, Range rows,
                                     Range columns, int64_t row, int64_t c) {
    const V scale = args.term.scale != nullptr ? at(args.term.scale, c) : all(1);
    const V shift = args.term.shift != nullptr ? at(args.term.shift, c) : all(0);
    // Starting from zero applies the ReLU.
    V best = all(args.relu ? 0 : -std::numeric_limits<float>::infinity());
    auto place = hn::Set(Ints(), kNoArgmax);
    for (int64_t r = rows.begin; r < rows.end; ++r) {
      int64_t source = corner + (((r * args.input.w) + columns.begin) * args.input.c);
      auto tap = hn::Set(Ints(), static_cast<int32_t>((r * args.window.size) + columns.begin));
      for (int64_t s = columns.begin; s < columns.end; ++s, source += args.input.c) {
        const V x = hn::MulAdd(get(args.term.x, source), scale, shift);
        place = hn::IfThenElse(hn::RebindMask(Ints(), hn::Gt(x, best)), tap, place);
        // Not a maximum, which would swallow a NaN.
        best = hn::IfThenElse(hn::Or(hn::Gt(x, best), hn::IsNaN(x)), x, best);
        tap = hn::Add(tap, hn::Set(Ints(), 1));
      }
    }
    put(best, args.y, row + c);
    if (args.argmax != nullptr) {
      hn::StoreU(hn::DemoteTo(Bytes(), place), Bytes(), args.argmax + row + c);
    }
  }

  static HWY_INLINE void flush_sums(const RowScratch& scratch, int64_t count) {
    for (int64_t i = 0; i < count; ++i) scratch.totals[i] += scratch.recent[i];
    std::fill_n(scratch.recent, count, 0.0F);
  }

  static HWY_INLINE void accumulate(V a, V b, float* sums, int64_t c) {
    store(hn::MulAdd(a, b, at(sums, c)), D(), sums + c);
  }

  static void sum_moments(const StatisticsArgs& args, Range pixels, const RowScratch& scratch) {
    const int64_t channels = args.shape.c;
    const auto* x = static_cast<const T*>(args.norm.x);
    float* sums = scratch.recent;
    for (int64_t begin = pixels.begin; begin < pixels.end; begin += kPixelsBetweenFlushes) {
      const int64_t end = std::min(begin + kPixelsBetweenFlushes, pixels.end);
      for (int64_t row = begin * channels; row < end * channels; row += channels) {
        for (int64_t c = 0; c < channels; c += kWidth) {
          const V offset = hn::Sub(get(x, row + c), load(D(), x + c));
          accumulate(offset, all(1), sums, c);
          accumulate(offset, offset, sums + channels, c);
        }
      }
      flush_sums(scratch, 2 * channels);
    }
  }

  // Where one pixel of dy starts, in each of its two shares.
  struct Shares {
    int64_t row;
    int64_t second_row;  // -1 where the second share is zero.

    Shares() = default;
    HWY_INLINE Shares(const UpstreamArgs& up, int64_t n, int h, int w)
        : row(row_of(up.dy_shape, n, h, w)), second_row(up.dy2 == nullptr ? -1 : row) {
      const int stride = up.dy2_stride;
      if (up.dy2 == nullptr || stride == 1) return;
      const bool is_stored = h % stride == 0 && w % stride == 0;
      second_row = is_stored ? row_of(up.dy2_shape, n, h / stride, w / stride) : -1;
    }
    [[nodiscard]] HWY_INLINE V sum(const UpstreamArgs& up, int64_t c) const {
      const V first = get(up.dy, row + c);
      return second_row < 0 ? first : hn::Add(first, get(up.dy2, second_row + c));
    }
  };

  // Calls visit(row, c, gradient) for each vector of the pixels.
  template <typename Visit>
  static HWY_INLINE void for_each_gradient(const UpstreamArgs& up, Range pixels, Visit visit) {
    const int64_t channels = up.shape.c;
    Cursor cursor(up.shape, pixels.begin);
    for (int64_t row = pixels.begin * channels; row < pixels.end * channels;
         row += channels, cursor.advance(up.shape)) {
      if (up.argmax != nullptr) {
        unpool(up, cursor, row, visit);
        continue;
      }
      const Shares shares(up, cursor.n, static_cast<int>(cursor.h), static_cast<int>(cursor.w));
      for (int64_t c = 0; c < channels; c += kWidth) {
        const V g = shares.sum(up, c);
        visit(row, c, up.mask == nullptr ? g : hn::IfThenElseZero(load_mask(up.mask, row + c), g));
      }
    }
  }

  template <typename Visit>
  static HWY_INLINE void unpool(const UpstreamArgs& up, const Cursor& cursor, int64_t row,
                                Visit visit) {
    Window pool = up.pool;
    const auto cover = [&](int64_t position, int64_t outputs) HWY_ATTR {
      // With the usual stride as a constant, the divisions become shifts.
      return pool.stride == 2 ? covering({pool.size, 2, pool.pad}, position, outputs)
                              : covering(pool, position, outputs);
    };
    const Covering rows = cover(cursor.h, up.dy_shape.h);
    const Covering columns = cover(cursor.w, up.dy_shape.w);
    // An argmax is a byte, so fewer windows than this cover a pixel.
    std::array<Shares, kNoArgmax> windows;
    std::array<int, kNoArgmax> places;
    int count = 0;
    for (int h = rows.first; h <= rows.last; ++h) {
      for (int w = columns.first; w <= columns.last; ++w, ++count) {
        windows[count] = Shares(up, cursor.n, h, w);
        places[count] = ((cursor.h + pool.pad - (h * pool.stride)) * pool.size) + cursor.w +
                        pool.pad - (w * pool.stride);
      }
    }
    for (int64_t c = 0; c < up.shape.c; c += kWidth) {
      V g = all(0);
      for (int i = 0; i < count; ++i) {
        const auto argmax =
            hn::PromoteTo(Ints(), hn::LoadU(Bytes(), up.argmax + windows[i].row + c));
        const auto won = hn::RebindMask(D(), hn::Eq(argmax, hn::Set(Ints(), places[i])));
        g = hn::Add(g, hn::IfThenElseZero(won, windows[i].sum(up, c)));
      }
      visit(row, c, g);
    }
  }

  static HWY_FLATTEN void gather_gradient(const GradientArgs& arguments, Range pixels,
                                          const RowScratch& scratch) {
    const GradientArgs args = arguments;
    const int64_t channels = args.upstream.shape.c;
    float* sums = scratch.recent;
    const auto add_norm = [&](int i, int64_t row, int64_t c, V g) HWY_ATTR {
      const V centred = hn::Sub(get(args.norms[i].x, row + c), at(args.norms[i].mean, c));
      accumulate(g, centred, sums + ((i + 1) * channels), c);
    };
    for (int64_t begin = pixels.begin; begin < pixels.end; begin += kPixelsBetweenFlushes) {
      for_each_gradient(args.upstream, {begin, std::min(begin + kPixelsBetweenFlushes, pixels.end)},
                        [&](int64_t row, int64_t c, V g) HWY_ATTR {
                          accumulate(g, all(1), sums, c);
                          if (args.norm_count > 0) add_norm(0, row, c, g);
                          if (args.norm_count > 1) add_norm(1, row, c, g);
                          if (args.g != nullptr) put(g, args.g, row + c);
                        });
      flush_sums(scratch, (1 + args.norm_count) * channels);
    }
  }

  static HWY_FLATTEN void norm_gradient(const GradientArgs& arguments, Range pixels) {
    const GradientArgs args = arguments;
    const auto apply = [](const NormArgs& norm, int64_t row, int64_t c, V g) HWY_ATTR {
      const V rest = hn::MulAdd(get(norm.x, row + c), at(norm.dx_of_x, c), at(norm.dx_constant, c));
      put(hn::MulAdd(g, at(norm.dx_of_g, c), rest), norm.dx, row + c);
    };
    for_each_gradient(args.upstream, pixels, [&](int64_t row, int64_t c, V g) HWY_ATTR {
      apply(args.norms[0], row, c, g);
      if (args.norm_count > 1) apply(args.norms[1], row, c, g);
    });
  }

  // dropout_hash(), a vector at a time.
  static void dropout(const DropoutArgs& arguments, Range elements) {
    const DropoutArgs args = arguments;
    const hn::RebindToUnsigned<D> words;
    const auto lanes = hn::Iota(words, 0);
    const auto key = hn::Set(words, dropout_key(args.controls->dropout_seed, args.layer));
    for (int64_t i = elements.begin; i < elements.end; i += kWidth) {
      auto x = hn::Xor(hn::Mul(hn::Add(lanes, hn::Set(words, static_cast<uint32_t>(i))),
                               hn::Set(words, kPositionFactor)),
                       key);
      x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(words, kFirstScrambleFactor));
      x = hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(words, kSecondScrambleFactor));
      const auto dropped =
          hn::Lt(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(words, args.threshold));
      put(hn::Mul(get(args.x, i), hn::IfThenZeroElse(hn::RebindMask(D(), dropped), all(args.gain))),
          args.y, i);
    }
  }

  static void update(const UpdateArgs& arguments, Range elements) {
    const UpdateArgs args = arguments;
    const V rate = all(args.controls->learning_rate);
    const V unscale = all(1 / args.state->loss_scale);
    const V rho = all(kAdadeltaRho);
    const V rest = all(1 - kAdadeltaRho);
    const V epsilon = all(kAdadeltaEpsilon);
    for (int64_t i = elements.begin; i < elements.end; i += kWidth) {
      V weight = at(args.weights, i);
      const V g = hn::MulAdd(weight, all(args.optimizer.weight_decay),
                             hn::Mul(at(args.gradients, i), unscale));
      V step = hn::MulAdd(at(args.moment, i), all(args.optimizer.momentum), g);
      V moment = step;
      if (args.optimizer.kind == OptimizerKind::kAdadelta) {
        const V past = at(args.second_moment, i);
        moment = hn::MulAdd(rho, at(args.moment, i), hn::Mul(rest, hn::Mul(g, g)));
        step = hn::Mul(g, hn::Sqrt(hn::Div(hn::Add(past, epsilon), hn::Add(moment, epsilon))));
        store(hn::MulAdd(rho, past, hn::Mul(rest, hn::Mul(step, step))), D(),
              args.second_moment + i);
      }
      weight = hn::NegMulAdd(rate, step, weight);
      store(moment, D(), args.moment + i);
      store(weight, D(), args.weights + i);
      if (args.weights_16bit != nullptr) put(weight, args.weights_16bit, i);
    }
  }

  template <typename From, typename To>
  static void convert(const ConvertArgs& args, Range elements) {
    const auto* from = static_cast<const From*>(args.x);
    auto* to = static_cast<To*>(args.y);
    for (int64_t i = elements.begin; i < elements.end; i += kWidth) {
      store(load(D(), from + i), D(), to + i);
    }
  }
};

template <typename T>
RowKernels table_for(int64_t width) {
  using Group = hn::CappedTag<float, kChannelGroup>;
  if constexpr (kLanes > kChannelGroup) {
    if (width % kLanes != 0) return Kernels<T, Group>::table();
  }
  return Kernels<T, Floats>::table();
}

RowKernels row_table(DataType type, int64_t width) {
  return type == DataType::kF32 ? table_for<float>(width) : table_for<BFloat16>(width);
}

}  // namespace
}  // namespace trainbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainbench::cpu {

HWY_EXPORT(row_table);
RowKernels row_kernels(DataType type, int64_t width) {
  return HWY_DYNAMIC_DISPATCH(row_table)(type, width);
}

}  // namespace trainbench::cpu
#endif
