// Reads the value that a user's expression points at, whole, whatever part of it the group holds.
#pragma once

#include <string_view>
#include <vector>

#include "results/logs/lines.h"
#include "results/record/metrics.h"

namespace re2 {
class RE2;
}

namespace trainbench {

class CaptureReader {
 public:
  explicit CaptureReader(const Line& line);

  // The first group's value, in the metric's unit. It is not finite if the expression would match
  // but for a "nan" where its number belongs. Throws InputError unless it is one whole value.
  [[nodiscard]] LogValue read(const re2::RE2& expression, std::string_view metric, Unit unit) const;

 private:
  using Places = std::vector<std::string_view>;

  void find_non_finite(const re2::RE2& spelling);
  // The place that the group would match if `number` stood in them all; empty if there is none.
  [[nodiscard]] std::string_view place_matched(const re2::RE2& expression, const Places& places,
                                               std::string_view number) const;

  const Line& line_;
  std::vector<Places> non_finite_;  // Such values, in each way of marking their edges.
};

}  // namespace trainbench
