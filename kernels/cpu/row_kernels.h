// The SIMD kernels for everything but convolutions. Each does one thread's range of pixels.
#pragma once

#include "kernels/arguments.h"

namespace trainbench::cpu {

struct Range {
  int64_t begin;
  int64_t end;
};

// Walks the pixels of a tensor without dividing.
struct Cursor {
  int64_t n, h, w;

  Cursor(const Shape& shape, int64_t pixel)
      : n(pixel / (shape.h * shape.w)), h(pixel / shape.w % shape.h), w(pixel % shape.w) {}
  void advance(const Shape& shape) {
    if (++w < shape.w) return;
    w = 0;
    if (++h < shape.h) return;
    h = 0;
    ++n;
  }
};

// One thread's scratch, in rows of one value a channel. Sums gather in floats and are emptied
// into doubles every few pixels, which is as fast as the first and as exact as the second.
struct RowScratch {
  static constexpr int kSums = 3;
  double* totals;  // kSums rows.
  float* recent;   // kSums rows.
  float* row;
};

struct RowKernels {
  const char* instruction_set;
  void (*activate)(const ActivateArgs&, Range);
  void (*activate_pool)(const PoolArgs&, Range);
  // Totals: x minus the first pixel's x, and its square.
  void (*sum_moments)(const StatisticsArgs&, Range, const RowScratch&);
  // Totals: g, then g * (x - mean) for each norm.
  void (*gather_gradient)(const GradientArgs&, Range, const RowScratch&);
  void (*norm_gradient)(const GradientArgs&, Range, const RowScratch&);
  // These two take ranges of elements, in whole channel groups.
  void (*dropout)(const DropoutArgs&, Range);
  void (*update)(const UpdateArgs&, Range);
};

// The best that this CPU can run.
RowKernels row_kernels();

}  // namespace trainbench::cpu
