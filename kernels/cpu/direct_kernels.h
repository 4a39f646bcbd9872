// The SIMD half of the direct convolution: matrix products over tiles that fit the registers.
//
// A tile is kTileRows rows by one panel of two vectors. Each step of its sum broadcasts one
// number for each row, read in place, against a panel row that was packed beforehand.
#pragma once

#include <vector>

#include "kernels/cpu/row_kernels.h"

namespace trainbench::cpu {

constexpr int kTileRows = 6;    // Twelve sums, two panel vectors and a broadcast: 15 registers.
constexpr int kPackedRows = 8;  // The stride of a packed tile's steps: one vector copy each.

// Consecutive steps of a tile's sum.
struct Segment {
  int64_t source;  // From the row's first source element.
  int64_t step;    // The first panel row.
  int64_t length;
};

// A destination coordinate, and the source coordinate of its first tap.
struct Position {
  int64_t destination;
  int64_t source;
};

// The destination pixels that have the same taps on the image. Keeping edges apart from the
// interior means that padding is never stored, tested for or multiplied.
struct PixelClass {
  std::vector<Position> rows;
  std::vector<Position> columns;
  std::vector<Segment> segments;
};

// The forward pass or the data gradient: destination pixel = source pixels x packed weights.
struct Gather {
  const float* source;
  Shape source_shape;
  float* destination;
  Shape destination_shape;
  int64_t depth;  // Rows in a panel.
};

// Part of the weight gradient: the sum over `pixels` for some outputs and some weight columns.
struct WeightBlock {
  Range pixels;
  Range outputs;
  Range columns;
};

// Pixels packed at a time. Not a power of two, so that panels fall in different cache sets.
constexpr int64_t kChunkPixels = 198;

struct DirectKernels {
  int64_t panel_width;
  // Panels of `weights` for the forward pass, or transposed for the data gradient.
  void (*pack_forward)(const float* weights, const Shape& shape, Range panels, float* packed);
  void (*pack_backward)(const float* weights, const Shape& shape, Range panels, float* packed);
  void (*gather)(const Gather&, const PixelClass&, Range pixels, Range panels, const float* packed);
  void (*weight_gradient)(const ConvShape&, const float* x, const float* dy, const WeightBlock&,
                          float* dw, float* scratch);
  // Multiply-adds on registers alone. Returns their number of operations.
  double (*spin)(int64_t rounds);

  [[nodiscard]] int64_t weight_gradient_scratch_floats(int64_t outputs, int64_t columns) const {
    return round_up(kChunkPixels * ((divide_up(outputs, kTileRows) * kPackedRows) +
                                    round_up(columns, panel_width)),
                    16);
  }
};

DirectKernels direct_kernels();

}  // namespace trainbench::cpu
