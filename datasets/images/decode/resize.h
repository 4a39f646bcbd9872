// Antialiased bilinear resizing, with Pillow's filter.
#pragma once

#include <cstddef>
#include <vector>

#include "datasets/images/decode/decoder.h"

namespace trainbench::photos {

// Along one axis, output i is the weighted sum of `count` inputs from first[i] on.
struct Taps {
  int count = 0;
  std::vector<int> first;
  std::vector<float> weights;  // `count` for each output.
  int begin = 0;               // The inputs that any output reads.
  int end = 0;

  // Spreads [start, start + length) of `inputs` pixels over `outputs`, perhaps backwards.
  void plan(double start, double length, int inputs, int outputs, bool is_reversed);
};

// Writes rows x columns x RGB. `source` must hold every pixel that the taps read.
void resize(const Pixels& source, const Taps& columns, const Taps& rows,
            std::vector<float>& scratch, std::byte* target);

}  // namespace trainbench::photos
