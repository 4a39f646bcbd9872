// Users' own metrics, each read from a log by a regular expression.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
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

  // The expression's first group is the value. `name` may end in ":last", ":median", ":least" or
  // ":most"; the result is the name without that. Throws InputError.
  std::string add(const std::string& name, const std::string& expression);
  // SageMaker's [{"Name": ..., "Regex": ...}], alone or inside a job's specification.
  void add_definitions(const std::filesystem::path& path);

  [[nodiscard]] bool empty() const { return patterns_.empty(); }

 private:
  friend class PatternReader;

  enum class Keep : uint8_t { kLast, kMedian, kLeast, kMost };
  struct Pattern {
    std::string name;
    Keep keep = Keep::kLast;
    std::shared_ptr<const re2::RE2> expression;
  };
  std::vector<Pattern> patterns_;
};

// Gathers the patterns' values from one log.
class PatternReader {
 public:
  explicit PatternReader(const MetricPatterns& patterns);
  PatternReader(const PatternReader&) = delete;
  PatternReader& operator=(const PatternReader&) = delete;
  ~PatternReader();

  // True if the line holds any metric. Throws InputError for a match that is no whole value.
  bool read(const Line& line);
  // Adds the metrics and their problems, and warns of each pattern that matched nothing.
  void report(Record& record) const;
  [[nodiscard]] bool has(std::string_view metric) const;

 private:
  struct Tally;

  void take(Tally& tally, const LogValue& value, const Line& line);
  void invalidate(const char* code, std::string message);

  std::vector<Tally> tallies_;
  std::optional<Problem> problem_;  // The first: a log can repeat one a million times.
};

}  // namespace trainbench
