#include "kernels/cpu/conv/transforms.h"

#include "kernels/cpu/simd-inl.h"

// Vectors cannot be std::array's elements without losing their attributes.
// NOLINTBEGIN(modernize-avoid-c-arrays)
HWY_BEFORE_NAMESPACE();
namespace trainbench::cpu::HWY_NAMESPACE {
namespace {

// The polynomials are evaluated at 0, a, -a, b, -b and infinity. These two round far less than
// the usual 1 and 2, and their powers are exact in fp32.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kA2 = kA * kA;
constexpr float kB2 = kB * kB;
// For each finite point, one over the product of its distances from the others.
constexpr float kAtZero = 1 / (kA2 * kB2);
constexpr float kAtA = 1 / (2 * kA2 * (kA2 - kB2));
constexpr float kAtB = 1 / (2 * kB2 * (kB2 - kA2));

HWY_INLINE Vector times(float factor, Vector x) { return hn::Mul(hn::Set(Floats(), factor), x); }
HWY_INLINE Vector plus(Vector sum, float factor, Vector x) {
  return hn::MulAdd(hn::Set(Floats(), factor), x, sum);
}

// Each of these is one matrix, applied to one row or column.
struct FromInputs {
  static constexpr int kIn = kTileInputs, kOut = kTileInputs;
  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    const Vector even_a = plus(x[4], -kB2, x[2]);
    const Vector odd_a = plus(x[3], -kB2, x[1]);
    const Vector even_b = plus(x[4], -kA2, x[2]);
    const Vector odd_b = plus(x[3], -kA2, x[1]);
    y[0] = plus(plus(x[4], -(kA2 + kB2), x[2]), kA2 * kB2, x[0]);
    y[1] = plus(even_a, kA, odd_a);
    y[2] = plus(even_a, -kA, odd_a);
    y[3] = plus(even_b, kB, odd_b);
    y[4] = plus(even_b, -kB, odd_b);
    y[5] = plus(plus(x[5], -(kA2 + kB2), x[3]), kA2 * kB2, x[1]);
  }
};

struct FromFilters {
  static constexpr int kIn = 3, kOut = kTileInputs;
  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    const Vector even_a = times(kAtA, plus(x[0], kA2, x[2]));
    const Vector even_b = times(kAtB, plus(x[0], kB2, x[2]));
    y[0] = times(kAtZero, x[0]);
    y[1] = plus(even_a, kAtA * kA, x[1]);
    y[2] = plus(even_a, -kAtA * kA, x[1]);
    y[3] = plus(even_b, kAtB * kB, x[1]);
    y[4] = plus(even_b, -kAtB * kB, x[1]);
    y[5] = x[2];
  }
};

struct ToFilters {
  static constexpr int kIn = kTileInputs, kOut = 3;
  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    const Vector even_a = hn::Add(x[1], x[2]);
    const Vector even_b = hn::Add(x[3], x[4]);
    y[0] = plus(plus(times(kAtZero, x[0]), kAtA, even_a), kAtB, even_b);
    y[1] = plus(times(kAtA * kA, hn::Sub(x[1], x[2])), kAtB * kB, hn::Sub(x[3], x[4]));
    y[2] = plus(plus(x[5], kAtA * kA2, even_a), kAtB * kB2, even_b);
  }
};

struct FromOutputs {
  static constexpr int kIn = kTileOutputs, kOut = kTileInputs;
  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    const Vector even_a = plus(x[0], kA2, x[2]);
    const Vector odd_a = plus(x[1], kA2, x[3]);
    const Vector even_b = plus(x[0], kB2, x[2]);
    const Vector odd_b = plus(x[1], kB2, x[3]);
    y[0] = x[0];
    y[1] = plus(even_a, kA, odd_a);
    y[2] = plus(even_a, -kA, odd_a);
    y[3] = plus(even_b, kB, odd_b);
    y[4] = plus(even_b, -kB, odd_b);
    y[5] = x[3];
  }
};

struct ToOutputs {
  static constexpr int kIn = kTileInputs, kOut = kTileOutputs;
  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    const Vector even_a = hn::Add(x[1], x[2]);
    const Vector odd_a = hn::Sub(x[1], x[2]);
    const Vector even_b = hn::Add(x[3], x[4]);
    const Vector odd_b = hn::Sub(x[3], x[4]);
    y[0] = hn::Add(hn::Add(x[0], even_a), even_b);
    y[1] = plus(times(kA, odd_a), kB, odd_b);
    y[2] = plus(times(kA2, even_a), kB2, even_b);
    y[3] = plus(plus(x[5], kA2 * kA, odd_a), kB2 * kB, odd_b);
  }
};

// A square of vectors in memory.
struct Square {
  float* corner;
  int64_t down;
  int64_t across;

  [[nodiscard]] HWY_INLINE Vector get(int r, int s) const {
    return hn::LoadU(Floats(), corner + (r * down) + (s * across));
  }
  HWY_INLINE void set(int r, int s, Vector value) const {
    hn::StoreU(value, Floats(), corner + (r * down) + (s * across));
  }
};

// A tile that overhangs its image.
struct ClippedSquare {
  float* data;
  int64_t corner;
  int64_t down;
  int64_t across;
  uint64_t on_image;  // Bit 8r + s.

  [[nodiscard]] HWY_INLINE bool has(int r, int s) const {
    return ((on_image >> ((8 * r) + s)) & 1) != 0;
  }
  [[nodiscard]] HWY_INLINE Vector get(int r, int s) const {
    if (!has(r, s)) return hn::Zero(Floats());
    return hn::LoadU(Floats(), data + (corner + (r * down) + (s * across)));
  }
  HWY_INLINE void set(int r, int s, Vector value) const {
    if (has(r, s)) hn::StoreU(value, Floats(), data + (corner + (r * down) + (s * across)));
  }
};

// Applies the matrix down the columns, and then along the rows.
template <typename Matrix, typename From, typename To>
HWY_INLINE void transform(const From& from, const To& to) {
  Vector half[Matrix::kOut][Matrix::kIn];
  Vector x[Matrix::kIn];
  Vector y[Matrix::kOut];
#pragma GCC unroll 6
  for (int s = 0; s < Matrix::kIn; ++s) {
#pragma GCC unroll 6
    for (int r = 0; r < Matrix::kIn; ++r) x[r] = from.get(r, s);
    Matrix::apply(x, y);
#pragma GCC unroll 6
    for (int r = 0; r < Matrix::kOut; ++r) half[r][s] = y[r];
  }
#pragma GCC unroll 6
  for (int r = 0; r < Matrix::kOut; ++r) {
    Matrix::apply(half[r], y);
#pragma GCC unroll 6
    for (int s = 0; s < Matrix::kOut; ++s) to.set(r, s, y[s]);
  }
}

template <typename Matrix, bool kToPlanes, typename Other>
HWY_INLINE void transform_with(const Other& other, const Planes& planes, int64_t row, int64_t c) {
  const Square square{planes.data + (row * planes.row_stride) + c,
                      kTileInputs * planes.plane_stride, planes.plane_stride};
  if constexpr (kToPlanes) {
    transform<Matrix>(other, square);
  } else {
    transform<Matrix>(square, other);
  }
}

template <typename Matrix, bool kToPlanes>
void transform_tiles(const Tiles tiles, const Planes planes) {
  constexpr int64_t kSize = kToPlanes ? Matrix::kIn : Matrix::kOut;
  const Shape& shape = tiles.shape;
  Cursor at(tiles.grid, tiles.tiles.begin);
  for (int64_t row = 0; row < tiles.tiles.size(); ++row, at.advance(tiles.grid)) {
    const int64_t top = (at.h * kTileOutputs) - tiles.pad;
    const int64_t left = (at.w * kTileOutputs) - tiles.pad;
    const int64_t corner = row_of(shape, at.n, top, left) + tiles.channels.begin;
    if (top >= 0 && left >= 0 && top + kSize <= shape.h && left + kSize <= shape.w) {
      for (int64_t c = 0; c < tiles.channels.size(); c += kLanes) {
        transform_with<Matrix, kToPlanes>(
            Square{tiles.data + corner + c, shape.w * shape.c, shape.c}, planes, row, c);
      }
      continue;
    }
    uint64_t columns = 0;
    for (int64_t s = std::max<int64_t>(-left, 0); s < std::min(kSize, shape.w - left); ++s)
      columns |= uint64_t{1} << s;
    uint64_t on_image = 0;
    for (int64_t r = std::max<int64_t>(-top, 0); r < std::min(kSize, shape.h - top); ++r)
      on_image |= columns << (8 * r);
    for (int64_t c = 0; c < tiles.channels.size(); c += kLanes) {
      transform_with<Matrix, kToPlanes>(
          ClippedSquare{tiles.data, corner + c, shape.w * shape.c, shape.c, on_image}, planes, row,
          c);
    }
  }
}

template <typename Matrix, bool kToPlanes>
void transform_filters(const Filters filters, const Planes planes) {
  for (int64_t row = 0; row < filters.rows; ++row) {
    for (int64_t c = 0; c < filters.columns; c += kLanes) {
      transform_with<Matrix, kToPlanes>(Square{filters.data + (row * filters.row_stride) + c,
                                               3 * filters.tap_stride, filters.tap_stride},
                                        planes, row, c);
    }
  }
}

TransformKernels transform_table() {
  return {transform_tiles<FromInputs, true>, transform_filters<FromFilters, true>,
          transform_tiles<ToOutputs, false>, transform_tiles<FromOutputs, true>,
          transform_filters<ToFilters, false>};
}

}  // namespace
}  // namespace trainbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
// NOLINTEND(modernize-avoid-c-arrays)

#if HWY_ONCE
namespace trainbench::cpu {

HWY_EXPORT(transform_table);
TransformKernels transform_kernels() { return HWY_DYNAMIC_DISPATCH(transform_table)(); }

}  // namespace trainbench::cpu
#endif
