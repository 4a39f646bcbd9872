#include "harness/capture/differences.h"

#include <fmt/core.h>

#include <cmath>
#include <limits>

namespace trainbench {
namespace {

// Fills in only the detail and the difference.
std::optional<FirstDifference> difference_of(const std::string& name, const StoredTensor& one,
                                             const StoredTensor& other, double tolerance) {
  if (one.dims != other.dims)
    return FirstDifference{.detail = fmt::format("the shapes are {} and {}", show_dims(one.dims),
                                                 show_dims(other.dims))};
  const std::vector<float> ours = one.floats(quote(name));
  const std::vector<float> theirs = other.floats(quote(name));
  double magnitude = 0;
  double largest = 0;
  size_t worst = 0;
  size_t unequal = 0;
  for (size_t i = 0; i < ours.size(); ++i) {
    const double a = ours[i];
    const double b = theirs[i];
    const bool is_finite = std::isfinite(a) && std::isfinite(b);
    if (is_finite) magnitude = std::max({magnitude, std::abs(a), std::abs(b)});
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    ++unequal;
    const double gap = is_finite ? std::abs(a - b) : std::numeric_limits<double>::infinity();
    if (gap > largest) {
      largest = gap;
      worst = i;
    }
  }
  if (largest <= tolerance * magnitude) return std::nullopt;
  FirstDifference first{
      .detail = fmt::format("{} of {} values differ, most of all element {}: {} against {}",
                            unequal, ours.size(), worst, ours[worst], theirs[worst])};
  if (std::isfinite(largest)) first.difference = largest / magnitude;
  return first;
}

class Comparer {
 public:
  explicit Comparer(double tolerance) : tolerance_(tolerance) {}

  void note_unmatched(const CaptureIndex& present, const CaptureIndex& sought_in) {
    for (const auto& [step, workers] : present) {
      for (const auto& [rank, path] : workers) {
        if (!sought_in.contains(step) || !sought_in.at(step).contains(rank)) note(path.string());
      }
    }
  }

  // Workers run side by side, so the earliest tensor wins, and not the lowest rank.
  void compare(int64_t step, int64_t rank, const std::filesystem::path& path,
               const std::filesystem::path& other_path) {
    const CapturedStep one(path);
    const CapturedStep other(other_path);
    for (const std::string& name : other.names()) {
      if (one.find(name) == nullptr)
        note(fmt::format("{} in {}", quote(name), other_path.string()));
    }
    for (const std::string& name : one.names()) {
      if (result.first && !includes(earlier_names_, name)) continue;
      const StoredTensor* theirs = other.find(name);
      if (theirs == nullptr) {
        note(fmt::format("{} in {}", quote(name), path.string()));
      } else if (const auto found = difference_of(name, *one.find(name), *theirs, tolerance_)) {
        result.first = {step, rank, name, found->detail, found->difference};
        earlier_names_.assign(one.names().begin(), std::ranges::find(one.names(), name));
        return;
      } else {
        ++result.agreeing;
      }
    }
  }

  CaptureComparison result;

 private:
  void note(const std::string& unmatched) {
    if (result.first_unmatched.empty()) result.first_unmatched = unmatched;
  }

  double tolerance_;
  Strings earlier_names_;
};

}  // namespace

CaptureComparison compare_captures(const CaptureIndex& one, const CaptureIndex& other,
                                   double tolerance) {
  Comparer comparer(tolerance);
  comparer.note_unmatched(one, other);
  comparer.note_unmatched(other, one);
  for (const auto& [step, workers] : one) {
    for (const auto& [rank, path] : workers) {
      if (other.contains(step) && other.at(step).contains(rank))
        comparer.compare(step, rank, path, other.at(step).at(rank));
    }
    if (comparer.result.first) break;
  }
  return comparer.result;
}

}  // namespace trainbench
