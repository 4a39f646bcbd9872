// Cuts a series of nightly values into the levels between its lasting shifts.
#pragma once

#include <cstddef>
#include <vector>

namespace trainbench {

struct Level {
  size_t begin = 0;  // Indices into the series; the levels cover it.
  size_t end = 0;
  size_t count = 0;  // Of its values that are not outliers.
  double mean = 0;   // Of those.
};

struct Segmentation {
  std::vector<Level> levels;
  std::vector<bool> outliers;  // A value far from both its neighbours, or from its only one.
  double noise = 0;            // A standard deviation that shifts and outliers do not inflate.
};

// `values` are logarithms, and there is at least one. The cost is linear in their number.
Segmentation find_levels(const std::vector<double>& values);

}  // namespace trainbench
