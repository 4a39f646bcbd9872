// The median of a stream, in constant memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace trainbench {

// Exact up to kKept values, and then that of a random sample.
class RunningMedian {
 public:
  static constexpr size_t kKept = 100000;

  void add(double value);
  [[nodiscard]] std::optional<double> value() const;

 private:
  std::vector<double> kept_;
  uint64_t seen_ = 0;
  uint64_t random_ = 0;
};

}  // namespace trainbench
