// Centres and spreads of a sample, and Student's t distribution.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace trainbench {

// Logarithms that differ by less than this are equal: a result exactly at its tolerance passes.
inline constexpr double kRounding = 1e-12;

inline bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

// The sample must not be empty.
double mean(std::span<const double> values);
double median(std::vector<double> values);
// With n - 1 degrees of freedom; 0 for a single value.
double variance(std::span<const double> values);

// The value that t with `freedom` degrees exceeds with probability `tail`. Infinite freedom gives
// the normal distribution.
double t_critical(double tail, double freedom);

}  // namespace trainbench
