#include "harness/capture/reductions.h"

#include <cmath>
#include <functional>
#include <numeric>

namespace trainbench {

const Strings& reduction_names() {
  static const Strings names = split(
      "min, max, mean, sum, prod, std, variance, l1, l2, abs_min, abs_max, abs_mean, abs_sum,"
      "abs_prod, abs_std, abs_variance, abs_l1, abs_l2",
      ',');
  return names;
}

double reduce(std::string_view name, std::span<const float> values) {
  const bool is_absolute = name.starts_with("abs_") || name == "l1";
  if (name.starts_with("abs_")) name.remove_prefix(4);
  const auto fold = [&](double start, auto combine) {
    return std::accumulate(values.begin(), values.end(), start, [&](double total, double value) {
      return combine(total, is_absolute ? std::abs(value) : value);
    });
  };
  if (name == "min")
    return fold(INFINITY, [](double a, double b) { return b < a || std::isnan(b) ? b : a; });
  if (name == "max")
    return fold(-INFINITY, [](double a, double b) { return b > a || std::isnan(b) ? b : a; });
  if (name == "prod") return fold(1, std::multiplies());
  if (name == "l2") return std::sqrt(fold(0, [](double a, double b) { return a + (b * b); }));
  const double sum = fold(0, std::plus());
  if (name == "sum" || name == "l1") return sum;
  const auto count = static_cast<double>(values.size());
  const double mean = sum / count;
  if (name == "mean") return mean;
  const double variance =
      fold(0, [&](double a, double b) { return a + ((b - mean) * (b - mean)); }) / count;
  return name == "std" ? std::sqrt(variance) : variance;
}

}  // namespace trainbench
