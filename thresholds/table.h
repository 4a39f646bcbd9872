// Threshold tables, and reading them from a file or from those that ship with the program.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/text/specifier.h"
#include "results/record/selector.h"

namespace trainbench {

inline constexpr size_t kMaxTableFileBytes = size_t{1} << 20;

enum class Comparison : uint8_t { kAbove, kBelow, kAtLeast, kAtMost };

// Its key in a table: "at_least".
std::string_view name_of(Comparison comparison);
constexpr bool is_floor(Comparison comparison) {
  return comparison == Comparison::kAbove || comparison == Comparison::kAtLeast;
}

struct Row {
  Specifier versions;
  double limit = 0;
  int line = 0;
};

// One limit on one metric. A table written with both a floor and a ceiling is read as two.
struct Table {
  std::string name;
  std::string file;
  int line = 0;
  Selector when;
  std::string metric;
  int metric_line = 0;
  bool own_metric = false;  // Declared to be the user's own, so lint does not call it unknown.
  std::string version_of;   // Empty for `build.version`.
  Comparison comparison = Comparison::kAbove;
  std::vector<Row> rows;  // A plain number is the one row "*".

  // "FILE:LINE".
  [[nodiscard]] std::string place() const;
  [[nodiscard]] std::string version_text(const Record& record) const;
  // The first that contains the version, or null.
  [[nodiscard]] const Row* row_for(const VersionText& version) const;
  [[nodiscard]] bool is_met(const Row& row, double value) const;
};

using Thresholds = std::vector<Table>;

// Both throw InputError, naming the file and line. `name` is a path or a shipped table's name.
Thresholds load_thresholds(const std::string& name);
Thresholds parse_thresholds(const std::string& file_name, std::string_view text);

// The names that `version_of` takes in trainbench's own records.
const Strings& known_libraries();

}  // namespace trainbench
