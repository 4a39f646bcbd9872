// Users' own metrics, each read from a log by a regular expression.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "results/logs/lines.h"
#include "results/record/record.h"

namespace re2 {
class RE2;
}

namespace trainbench {

class MetricPatterns {
 public:
  static constexpr size_t kMaxPatterns = 100;
  static constexpr size_t kMaxPatternLength = 2000;

  // The expression's first group is the value. Throws InputError.
  void add(const std::string& name, const std::string& expression);
  // SageMaker's [{"Name": ..., "Regex": ...}], alone or inside a job's specification.
  void add_definitions(const std::filesystem::path& path);

  [[nodiscard]] bool empty() const { return patterns_.empty(); }

  // Stores each metric that the line holds, so that the last value stands; true if there was any.
  bool read(const Line& line, Record& record) const;
  // Warns of each metric that `matches` never got.
  void warn_of_unmatched(const Record& matches, Record& record) const;

 private:
  struct Pattern {
    std::string name;
    std::shared_ptr<const re2::RE2> expression;
  };
  std::vector<Pattern> patterns_;
};

}  // namespace trainbench
