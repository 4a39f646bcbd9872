#include "kernels/cpu/direct_kernels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

// Highway includes this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/direct_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace trainbench::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());
constexpr int64_t kPanel = 2 * kLanes;
constexpr int64_t kPrefetchSteps = 24;

struct Tile {
  int rows;
  std::array<const float*, kTileRows> source;
  std::array<float*, kTileRows> destination;
  std::span<const Segment> segments;
};

HWY_INLINE void store_row(Vector low, Vector high, float* row, int64_t width, bool add) {
  if (width >= kPanel) {
    hn::StoreU(add ? hn::Add(low, hn::LoadU(Floats(), row)) : low, Floats(), row);
    hn::StoreU(add ? hn::Add(high, hn::LoadU(Floats(), row + kLanes)) : high, Floats(),
               row + kLanes);
    return;
  }
  std::array<float, kPanel> sums;
  hn::StoreU(low, Floats(), sums.data());
  hn::StoreU(high, Floats(), sums.data() + kLanes);
  for (int64_t i = 0; i < width; ++i) row[i] = add ? row[i] + sums[i] : sums[i];
}

// Multiplies a tile by one panel into `width` columns at `column`. kStep is the distance between
// a row's numbers: 1 in place, kPackedRows when packed.
template <int kRows, int kStep>
HWY_NOINLINE void multiply(const Tile& tile, const float* panel, int64_t column, int64_t width,
                           bool add) {
  // Vectors cannot be std::array's elements without losing their attributes.
  Vector low[kRows];   // NOLINT(modernize-avoid-c-arrays)
  Vector high[kRows];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
    low[i] = high[i] = hn::Zero(Floats());
    __builtin_prefetch(tile.destination[i] + column, 1);
  }
  for (const Segment& segment : tile.segments) {
    const float* b = panel + (segment.step * kPanel);
    const int64_t end = segment.source + segment.length;
#pragma GCC unroll 4
    for (int64_t k = segment.source; k < end; ++k, b += kPanel) {
      __builtin_prefetch(b + (kPrefetchSteps * kPanel));
      const Vector b_low = hn::Load(Floats(), b);
      const Vector b_high = hn::Load(Floats(), b + kLanes);
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        const Vector a =
            hn::Set(Floats(), kStep == 1 ? tile.source[i][k] : tile.source[0][(k * kStep) + i]);
        low[i] = hn::MulAdd(a, b_low, low[i]);
        high[i] = hn::MulAdd(a, b_high, high[i]);
      }
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
    store_row(low[i], high[i], tile.destination[i] + column, width, add);
  }
}

// Odd row counts are rounded up by repeating the last row, which is safe unless adding.
template <int kStep>
HWY_INLINE void multiply_rows(const Tile& tile, const float* panel, int64_t column, int64_t width,
                              bool add) {
  if (tile.rows > 4) {
    multiply<6, kStep>(tile, panel, column, width, add);
  } else if (tile.rows > 2) {
    multiply<4, kStep>(tile, panel, column, width, add);
  } else {
    multiply<2, kStep>(tile, panel, column, width, add);
  }
}

HWY_INLINE void copy_panel_row(const float* from, float* to) {
  hn::Store(hn::LoadU(Floats(), from), Floats(), to);
  hn::Store(hn::LoadU(Floats(), from + kLanes), Floats(), to + kLanes);
}

// Four steps of four outputs. The compiler's own vectors can be shuffled alike on every target.
HWY_INLINE void transpose_block(const float* from, int64_t from_stride, float* to) {
  using Four = float __attribute__((vector_size(16), aligned(4), may_alias));
  const auto row = [=](int i) HWY_ATTR -> Four {
    return *reinterpret_cast<const Four*>(from + (i * from_stride));
  };
  const Four low01 = __builtin_shufflevector(row(0), row(1), 0, 4, 1, 5);
  const Four high01 = __builtin_shufflevector(row(0), row(1), 2, 6, 3, 7);
  const Four low23 = __builtin_shufflevector(row(2), row(3), 0, 4, 1, 5);
  const Four high23 = __builtin_shufflevector(row(2), row(3), 2, 6, 3, 7);
  *reinterpret_cast<Four*>(to) = __builtin_shufflevector(low01, low23, 0, 1, 4, 5);
  *reinterpret_cast<Four*>(to + kPanel) = __builtin_shufflevector(low01, low23, 2, 3, 6, 7);
  *reinterpret_cast<Four*>(to + (2 * kPanel)) = __builtin_shufflevector(high01, high23, 0, 1, 4, 5);
  *reinterpret_cast<Four*>(to + (3 * kPanel)) = __builtin_shufflevector(high01, high23, 2, 3, 6, 7);
}

void pack_forward(const float* weights, const Shape& shape, Range panels, float* packed) {
  constexpr int64_t kStepsAtOnce = 256;  // So much of a panel stays in the first-level cache.
  constexpr int64_t kOutputsAtOnce = std::min<int64_t>(kPanel, 4);
  const int64_t depth = shape.h * shape.w * shape.c;
  for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
    for (int64_t begin = 0; begin < depth; begin += kStepsAtOnce) {
      const int64_t end = std::min(begin + kStepsAtOnce, depth);
      for (int64_t lane = 0; lane < kPanel; lane += kOutputsAtOnce) {
        // Past the last outputs, lanes repeat them. They are never stored.
        const float* from =
            weights + (std::min((panel * kPanel) + lane, shape.n - kOutputsAtOnce) * depth);
        float* to = packed + (panel * depth * kPanel) + lane;
        int64_t k = begin;
        for (; kOutputsAtOnce == 4 && k + 4 <= end; k += 4)
          transpose_block(from + k, depth, to + (k * kPanel));
        for (int64_t i = 0; i < (end - k) * kOutputsAtOnce; ++i) {
          const int64_t step = k + (i / kOutputsAtOnce);
          to[(step * kPanel) + (i % kOutputsAtOnce)] = from[((i % kOutputsAtOnce) * depth) + step];
        }
      }
    }
  }
}

void pack_backward(const float* weights, const Shape& shape, Range panels, float* packed) {
  const int64_t taps = shape.h * shape.w;
  constexpr int64_t kOutputsAtOnce = 8;  // Both sides then move in runs of cache lines.
  for (int64_t first = 0; first < shape.n; first += kOutputsAtOnce) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const int64_t width = shape.c - (panel * kPanel);
        for (int64_t k = first; k < std::min(first + kOutputsAtOnce, shape.n); ++k) {
          const float* from = weights + (((k * taps) + tap) * shape.c) + (panel * kPanel);
          float* to = packed + (((((panel * taps) + tap) * shape.n) + k) * kPanel);
          if (width >= kPanel) {
            copy_panel_row(from, to);
          } else {
            std::fill(std::copy_n(from, width, to), to + kPanel, 0.0F);
          }
        }
      }
    }
  }
}

void gather(const Gather& problem, const PixelClass& pixel_class, Range pixels, Range panels,
            const float* packed) {
  const Shape& from = problem.source_shape;
  const Shape& to = problem.destination_shape;
  const Shape grid{to.n, std::ssize(pixel_class.rows), std::ssize(pixel_class.columns)};
  Cursor at(grid, pixels.begin);
  Tile tile{.segments = pixel_class.segments};
  for (int64_t first = pixels.begin; first < pixels.end; first += kTileRows) {
    tile.rows = static_cast<int>(std::min<int64_t>(kTileRows, pixels.end - first));
    for (int i = 0; i < kTileRows; ++i) {
      const Position& row = pixel_class.rows[at.h];
      const Position& column = pixel_class.columns[at.w];
      tile.source[i] =
          problem.source + (((((at.n * from.h) + row.source) * from.w) + column.source) * from.c);
      tile.destination[i] =
          problem.destination +
          (((((at.n * to.h) + row.destination) * to.w) + column.destination) * to.c);
      if (first + i + 1 < pixels.end) at.advance(grid);
    }
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      multiply_rows<1>(tile, packed + (panel * problem.depth * kPanel), panel * kPanel,
                       to.c - (panel * kPanel), false);
    }
  }
}

// Lays dy out tile by tile, so that a tile's steps are adjacent.
void pack_outputs(const float* dy, int64_t row_floats, Range pixels, Range outputs, float* packed) {
  for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel, packed += kPackedRows) {
    const float* row = dy + (pixel * row_floats);
    float* to = packed;
    int64_t k = outputs.begin;
    for (; k + kPackedRows <= outputs.end; k += kTileRows, to += kChunkPixels * kPackedRows) {
      std::memcpy(to, row + k, kPackedRows * sizeof(float));
    }
    for (; k < outputs.end; k += kTileRows, to += kChunkPixels * kPackedRows) {
      for (int64_t i = 0; i < std::min<int64_t>(kTileRows, outputs.end - k); i += 2) {
        std::memcpy(to + i, row + k + i, 2 * sizeof(float));
      }
    }
  }
}

// The part of one window row that a block's columns take, in elements from the row's start.
struct Run {
  int64_t begin, low, high, end;  // Of [begin, end), [low, high) is on the image.
  int64_t source;                 // Where the row would start in x.
  int64_t column;                 // And where in the block.
};

// With whole panels of channels, each panel row is either all padding or one copy.
HWY_INLINE void pack_run(const float* x, const Run& run, float* packed) {
  static constexpr std::array<float, kPanel> kPadding{};
  for (int64_t i = run.begin; i < run.end; i += kPanel) {
    copy_panel_row(i >= run.low && i < run.high ? x + (run.source + i) : kPadding.data(),
                   packed + ((run.column + i) * kChunkPixels));
  }
}

// Otherwise runs straddle panels. They are short, as only a first layer has so few channels.
HWY_INLINE void pack_odd_run(const float* x, const Run& run, float* packed) {
  for (int64_t i = run.begin; i < run.end; ++i) {
    const auto column = static_cast<uint64_t>(run.column + i);
    packed[(column / kPanel * kPanel * kChunkPixels) + (column % kPanel)] =
        i >= run.low && i < run.high ? x[run.source + i] : 0;
  }
}

// Lays each pixel's window out as panel rows.
void pack_windows(const ConvShape& shape, const float* x, Range pixels, Range columns,
                  float* packed) {
  const Shape in = shape.input;
  const Shape out = shape.output();
  const Window window = shape.window;
  const int64_t length = window.size * in.c;  // One window row is adjacent in memory.
  const int64_t first_row = columns.begin / length;
  Cursor at(out, pixels.begin);
  for (int64_t pixel = pixels.begin; pixel < pixels.end;
       ++pixel, packed += kPanel, at.advance(out)) {
    const int64_t left = ((at.w * window.stride) - window.pad) * in.c;
    for (int64_t r = first_row; r * length < columns.end; ++r) {
      const int64_t y = (at.h * window.stride) - window.pad + r;
      const Run run{std::max<int64_t>(columns.begin - (r * length), 0),
                    -left,
                    y >= 0 && y < in.h ? (in.w * in.c) - left : -left,
                    std::min(columns.end - (r * length), length),
                    (((at.n * in.h) + y) * in.w * in.c) + left,
                    (r * length) - columns.begin};
      if (in.c % kPanel == 0) {
        pack_run(x, run, packed);
      } else {
        pack_odd_run(x, run, packed);
      }
    }
  }
}

void weight_gradient(const ConvShape& shape, const float* x, const float* dy,
                     const WeightBlock& block, float* dw, float* scratch) {
  const int64_t depth = shape.weights().elements() / shape.outputs;
  const int64_t width = round_up(block.columns.end - block.columns.begin, kPanel);
  float* panels = scratch;
  float* tiles = panels + (kChunkPixels * width);
  // Lanes past the last column are never stored, but what they hold is still multiplied.
  std::fill(tiles - (kChunkPixels * kPanel), tiles, 0.0F);
  for (int64_t first = block.pixels.begin; first < block.pixels.end; first += kChunkPixels) {
    const Range pixels{first, std::min(first + kChunkPixels, block.pixels.end)};
    pack_windows(shape, x, pixels, block.columns, panels);
    pack_outputs(dy, shape.outputs, pixels, block.outputs, tiles);
    const Segment segment{0, 0, pixels.end - pixels.begin};
    Tile tile{.source = {tiles}, .segments = {&segment, 1}};
    for (int64_t k = block.outputs.begin; k < block.outputs.end; k += kTileRows) {
      tile.rows = static_cast<int>(std::min<int64_t>(kTileRows, block.outputs.end - k));
      for (int i = 0; i < tile.rows; ++i) tile.destination[i] = dw + ((k + i) * depth);
      for (int64_t offset = 0; offset < width; offset += kPanel) {
        const int64_t column = block.columns.begin + offset;
        multiply_rows<kPackedRows>(tile, panels + (offset * kChunkPixels), column,
                                   block.columns.end - column, first != block.pixels.begin);
      }
      tile.source[0] += kChunkPixels * kPackedRows;
    }
  }
}

double spin(int64_t rounds) {
  constexpr int kChains = 2 * kTileRows;
  Vector sums[kChains];  // NOLINT(modernize-avoid-c-arrays)
  for (int i = 0; i < kChains; ++i) sums[i] = hn::Set(Floats(), static_cast<float>(i));
  const Vector factor = hn::Set(Floats(), 1 / static_cast<float>(rounds));
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  for (int i = 1; i < kChains; ++i) sums[0] = hn::Add(sums[0], sums[i]);
  // The sum is always positive, but depending on it keeps the loop from being removed.
  return hn::GetLane(sums[0]) > 0 ? static_cast<double>(2 * kLanes * kChains * rounds) : 0;
}

DirectKernels direct_table() {
  return {kPanel, pack_forward, pack_backward, gather, weight_gradient, spin};
}

}  // namespace
}  // namespace trainbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainbench::cpu {

HWY_EXPORT(direct_table);
DirectKernels direct_kernels() { return HWY_DYNAMIC_DISPATCH(direct_table)(); }

}  // namespace trainbench::cpu
#endif
