// Finds where two captured runs first differ.
#pragma once

#include "harness/capture/capture_folder.h"

namespace trainbench {

struct FirstDifference {
  int64_t step = 0;
  int64_t rank = 0;
  std::string tensor;
  std::string detail;
  std::optional<double> difference;  // The largest, over the largest magnitude in either tensor.
};

struct CaptureComparison {
  std::optional<FirstDifference> first;
  int64_t agreeing = 0;         // Tensors, before the first difference.
  std::string first_unmatched;  // What only one of the two has.
};

// Step by step, and within a step in the order that it came to its tensors.
CaptureComparison compare_captures(const CaptureIndex& one, const CaptureIndex& other,
                                   double tolerance);

}  // namespace trainbench
