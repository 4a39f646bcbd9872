#include "kernels/cpu/conv/product.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/simd-inl.h"

// Vectors cannot be std::array's elements without losing their attributes.
// NOLINTBEGIN(modernize-avoid-c-arrays)
HWY_BEFORE_NAMESPACE();
namespace trainbench::cpu::HWY_NAMESPACE {
namespace {

using Words = hn::RebindToUnsigned<Floats>;

constexpr bool kHas32Registers = kLanes == 16 || (HWY_ARCH_ARM_A64 != 0 && kLanes > 1);
constexpr int kPanelVectors = kHas32Registers ? 4 : 2;
static_assert(kPanelVectors * kLanes <= kWidestPanel);

// Each kind of arithmetic takes a word in kParts parts, and adds their products to a sum.
struct Fp32 {
  static constexpr int kParts = 1;
  static constexpr int kNumbers = 1;
  static HWY_INLINE Vector part(Vector words, int /*index*/) { return words; }
  static HWY_INLINE Vector add(Vector a, Vector b, Vector sum) { return hn::MulAdd(a, b, sum); }
  template <typename T>
  static HWY_INLINE void put(Vector value, T* to) {
    store(value, Floats(), to);
  }
};

// In the order of the real instruction, which takes the upper halves first.
struct EmulatedBf16 : Fp32 {
  static constexpr int kParts = 2;
  static constexpr int kNumbers = 2;
  static HWY_INLINE Vector part(Vector words, int index) {
    const auto bits = hn::BitCast(Words(), words);
    return hn::BitCast(Floats(), index == 0 ? hn::And(bits, hn::Set(Words(), 0xFFFF0000))
                                            : hn::ShiftLeft<16>(bits));
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
// In assembly, since Highway 1.0 has no target with these instructions.
struct NativeBf16 : Fp32 {
  static constexpr int kNumbers = 2;
  static HWY_INLINE Vector add(Vector a, Vector b, Vector sum) {
    __m512 raw = sum.raw;
    asm("vdpbf16ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
    return Vector{raw};
  }
  static HWY_INLINE void put(Vector value, float* to) { store(value, Floats(), to); }
  static HWY_INLINE void put(Vector value, BFloat16* to) {
    __m256i halves;
    asm("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(value.raw));
    std::memcpy(to, &halves, sizeof(halves));
  }
};
bool has_native_bf16() { return static_cast<bool>(__builtin_cpu_supports("avx512bf16")); }
#else
using NativeBf16 = EmulatedBf16;
bool has_native_bf16() { return false; }
#endif

// For a tile whose columns end inside a vector, or that lacks its last row.
HWY_NOINLINE void store_ragged(const float* sums, int64_t stride, const Product& product,
                               int64_t first, int64_t end) {
  for (int64_t row = first; row < end; ++row, sums += stride) {
    void* start = product.result.starts[row];
    if (product.result_type == DataType::kF32) {
      std::copy_n(sums, product.columns, static_cast<float*>(start) + product.result.column);
    } else {
      std::transform(sums, sums + product.columns,
                     static_cast<BFloat16*>(start) + product.result.column,
                     [](float sum) { return BFloat16(sum); });
    }
  }
}

// Hides how a value changes. Otherwise the compiler keeps an address for each row and each unrolled
// step, and runs out of registers.
template <typename T>
HWY_INLINE void make_opaque(T& value) {
  asm("" : "+r"(value));
}

// Spreads a product's prefetches evenly over its steps, a line at a time. In bursts they overrun
// the core's queue of misses, which then holds up the product's own loads.
class Prefetcher {
 public:
  HWY_INLINE explicit Prefetcher(const Product& product)
      : pieces_(product.prefetches.data()), lines_(product.prefetches.size() * kPieceLines) {
    if (lines_ == 0) return;
    int64_t steps = 0;
    for (const Segment& segment : product.segments) steps += segment.length;
    gap_ = std::max<int64_t>(steps * divide_up(product.rows, kTileRows) / lines_, 1);
    countdown = 1;
  }

  // Returns the next countdown.
  HWY_INLINE int64_t issue() {
    __builtin_prefetch(pieces_[line_ / kPieceLines] + (line_ % kPieceLines * 64));
    return ++line_ < lines_ ? gap_ : 0;
  }

  int64_t countdown = 0;  // Steps until the next is due. From zero it never runs out.

 private:
  static constexpr size_t kPieceLines = Lookahead::kPieceBytes / 64;

  const std::byte* const* pieces_;
  size_t lines_;
  size_t line_ = 0;
  int64_t gap_ = 0;
};

template <typename Arithmetic, int kRows, int kVectors>
class Tile {
 public:
  // A last, odd row is computed twice and stored once.
  static HWY_NOINLINE void multiply(const Product& product, int64_t first, Prefetcher& prefetcher) {
    const int64_t last = std::min(first + kRows, product.rows) - 1;
    Tile tile(product, first, last);
    tile.sum(product, prefetcher);
    if (product.addend.starts != nullptr) tile.add(product.addend, first, last);
    if (product.columns < kVectors * kLanes || last + 1 < first + kRows) {
      float sums[kRows][kVectors * kLanes];
      tile.store_rows([&](int i) { return sums[i]; });
      store_ragged(sums[0], kVectors * kLanes, product, first, last + 1);
      return;
    }
    void* const* starts = product.result.starts + first;
    const int64_t column = product.result.column;
    if (Arithmetic::kNumbers == 1 || product.result_type == DataType::kF32) {
      tile.store_rows([&](int i) { return static_cast<float*>(starts[i]) + column; });
    } else {
      tile.store_rows([&](int i) { return static_cast<BFloat16*>(starts[i]) + column; });
    }
  }

 private:
  HWY_INLINE Tile(const Product& product, int64_t first, int64_t last) {
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      left_[i] = product.left[i + 1 < kRows ? first + i : last];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) sums_[i][j] = hn::Zero(Floats());
    }
  }

  HWY_INLINE void step(int64_t& source, const Word*& panel) {
#pragma GCC unroll 2
    for (int part = 0; part < Arithmetic::kParts; ++part) {
      make_opaque(source);
      make_opaque(panel);
      Vector right[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        right[j] = Arithmetic::part(hn::LoadU(Floats(), panel + (j * kLanes)), part);
      }
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        const Vector left = Arithmetic::part(hn::Set(Floats(), left_[i][source]), part);
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j)
          sums_[i][j] = Arithmetic::add(left, right[j], sums_[i][j]);
      }
    }
  }

  HWY_INLINE void sum(const Product& product, Prefetcher& prefetcher) {
    const int64_t left_stride = product.left_stride;
    const int64_t panel_stride = product.panel_stride;
    int64_t countdown = prefetcher.countdown;
    for (const Segment& segment : product.segments) {
      const Word* panel = product.panel + (segment.step * panel_stride);
      int64_t source = segment.source;
      for (int64_t steps = segment.length; steps > 0; --steps) {
        if (HWY_UNLIKELY(--countdown == 0)) countdown = prefetcher.issue();
        step(source, panel);
        source += left_stride;
        panel += panel_stride;
      }
    }
    prefetcher.countdown = countdown;
  }

  HWY_INLINE void add(Rows addend, int64_t first, int64_t last) {
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      const float* row =
          static_cast<float*>(addend.starts[i + 1 < kRows ? first + i : last]) + addend.column;
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        sums_[i][j] = hn::Add(sums_[i][j], hn::LoadU(Floats(), row + (j * kLanes)));
      }
    }
  }

  template <typename RowAt>
  HWY_INLINE void store_rows(RowAt row_at) const {
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      auto* row = row_at(i);
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) Arithmetic::put(sums_[i][j], row + (j * kLanes));
    }
  }

  const Word* left_[kRows];
  Vector sums_[kRows][kVectors];
};

template <typename Arithmetic, int kVectors = kPanelVectors>
void multiply(const Product& product) {
  if constexpr (kVectors > 1) {
    if (product.columns <= (kVectors - 1) * kLanes) {
      multiply<Arithmetic, kVectors - 1>(product);
      return;
    }
  }
  Prefetcher prefetcher(product);
  for (int64_t first = 0; first < product.rows; first += kTileRows) {
    if (product.rows - first > 4) {
      Tile<Arithmetic, 6, kVectors>::multiply(product, first, prefetcher);
    } else if (product.rows - first > 2) {
      Tile<Arithmetic, 4, kVectors>::multiply(product, first, prefetcher);
    } else {
      Tile<Arithmetic, 2, kVectors>::multiply(product, first, prefetcher);
    }
  }
}

HWY_INLINE void transpose_square(const Word* from, int64_t from_stride, Word* to,
                                 int64_t to_stride) {
  Vector rows[kLanes];
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) rows[i] = hn::LoadU(Floats(), from + (i * from_stride));
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int round = 1; round < kLanes; round *= 2) {
    // Each round rotates the bits of an element's index by one.
    Vector next[kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(Floats(), rows[(2 * i) + 1], rows[2 * i]);
      next[i + (kLanes / 2)] = hn::ConcatOdd(Floats(), rows[(2 * i) + 1], rows[2 * i]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) rows[i] = next[i];
  }
#endif
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) hn::StoreU(rows[i], Floats(), to + (i * to_stride));
}

void transpose(const Word* from, int64_t from_stride, int64_t rows, int64_t columns, Word* to,
               int64_t to_stride) {
  const int64_t whole_rows = rows / kLanes * kLanes;
  const int64_t whole_columns = columns / kLanes * kLanes;
  for (int64_t i = 0; i < whole_rows; i += kLanes) {
    for (int64_t j = 0; j < whole_columns; j += kLanes) {
      transpose_square(from + (i * from_stride) + j, from_stride, to + (j * to_stride) + i,
                       to_stride);
    }
  }
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j) {
      to[(j * to_stride) + i] = from[(i * from_stride) + j];
    }
  }
}

HWY_INLINE Vector words_of(const float* first, const float* /*second*/) {
  return hn::LoadU(Floats(), first);
}
HWY_INLINE Vector words_of(const BFloat16* first, const BFloat16* second) {
  const auto low = hn::ShiftRight<16>(hn::BitCast(Words(), load(Floats(), first)));
  return hn::Or(hn::BitCast(Floats(), low), load(Floats(), second));
}

template <typename T>
void pack_row(const void* first_step, const void* second_step, int64_t count, Word* to) {
  const auto* first = static_cast<const T*>(first_step);
  const auto* second = static_cast<const T*>(second_step);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreU(words_of(first + i, second + i), Floats(), to + i);
  }
  if (i == count) return;
  T rest[2][kLanes] = {};
  std::copy(first + i, first + count, rest[0]);
  std::copy(second + i, second + count, rest[1]);
  hn::StoreU(words_of(rest[0], rest[1]), Floats(), to + i);
}

template <typename Arithmetic>
double spin(int64_t rounds) {
  constexpr int kChains = kTileRows * kPanelVectors;
  Vector sums[kChains];
#pragma GCC unroll 24
  for (int i = 0; i < kChains; ++i) sums[i] = hn::Set(Floats(), static_cast<float>(i));
  const Vector factor = hn::Set(Floats(), 1 / static_cast<float>(rounds));
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (Vector& sum : sums) sum = Arithmetic::add(factor, sum, sum);
  }
#pragma GCC unroll 24
  for (int i = 1; i < kChains; ++i) sums[0] = hn::Add(sums[0], sums[i]);
  [[maybe_unused]] const volatile float kept = hn::GetLane(sums[0]);
  constexpr int64_t kOperations = 2 * kLanes * kChains * Arithmetic::kNumbers / Arithmetic::kParts;
  return static_cast<double>(kOperations * rounds);
}

template <typename Arithmetic, typename T>
ProductKernels table_of() {
  return {kLanes,      kPanelVectors * kLanes, multiply<Arithmetic>, transpose,
          pack_row<T>, spin<Arithmetic>};
}

ProductKernels product_table(DataType type) {
  if (type == DataType::kF32) return table_of<Fp32, float>();
  if (has_native_bf16()) return table_of<NativeBf16, BFloat16>();
  return table_of<EmulatedBf16, BFloat16>();
}

}  // namespace
}  // namespace trainbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
// NOLINTEND(modernize-avoid-c-arrays)

#if HWY_ONCE
namespace trainbench::cpu {

HWY_EXPORT(product_table);
HWY_EXPORT(has_native_bf16);
ProductKernels product_kernels(DataType type) { return HWY_DYNAMIC_DISPATCH(product_table)(type); }
bool has_bf16_products() { return HWY_DYNAMIC_DISPATCH(has_native_bf16)(); }

}  // namespace trainbench::cpu
#endif
