// The SIMD transforms of Winograd's F(4x4, 3x3), which makes 16 outputs from 36 products.
//
// A tile of 6x6 inputs becomes 36 numbers, each in a plane of its own. Within a plane, the
// convolution is a matrix product over channels. Channels come in whole vectors.
#pragma once

#include "kernels/cpu/range.h"

namespace trainbench::cpu {

constexpr int kTileOutputs = 4;
constexpr int kTileInputs = 6;
constexpr int kPlanes = kTileInputs * kTileInputs;

// kPlanes matrices, with a row for each tile or weight, and a column for each channel.
struct Planes {
  float* data;
  int64_t row_stride;
  int64_t plane_stride;
};

// Some channels of some tiles of a tensor. Whatever lies off the image is zero.
struct Tiles {
  float* data;
  Shape shape;
  Shape grid;
  int pad;
  Range tiles;
  Range channels;
};

// 3x3 weights: tap t of row r starts at data[t * tap_stride + r * row_stride].
struct Filters {
  float* data;
  int64_t tap_stride;
  int64_t row_stride;
  int64_t rows;
  int64_t columns;
};

// y = A'[(G w G') * (B' x B)]A, and so dw = G'[(A dy A') * (B' x B)]G.
struct TransformKernels {
  void (*from_inputs)(Tiles x, Planes to);
  void (*from_filters)(Filters w, Planes to);
  void (*to_outputs)(Tiles y, Planes from);
  void (*from_outputs)(Tiles dy, Planes to);
  void (*to_filters)(Filters dw, Planes from);
};

TransformKernels transform_kernels();

}  // namespace trainbench::cpu
