// Compiles a rule's pattern, and reads the values of its placeholders from a line.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "results/logs/lines.h"

namespace re2 {
class RE2;
}

namespace trainbench::logs {

// What a placeholder's value is for. Each is named as in a pattern, but for the first four.
enum class Slot : uint8_t {
  kMetric,  // The last value stands.
  kWorkloadText,
  kWorkloadCount,
  kOwn,
  kHardware,
  kDate,              // The first stands.
  kEpoch,             // Counted once a line ends it.
  kInEpoch,           // Only places the line.
  kStep,              // Only places the line.
  kPlannedEpochs,     // A log that shows fewer is incomplete.
  kRate,              // One of many; the median of those after the first stands.
  kTotal,             // The whole run's rate, which replaces those.
  kEpochSeconds,      // The median stands.
  kElapsed,           // The same, but printed again and again; each epoch's last one counts.
  kMeanEpochSeconds,  // A running mean, which is NaN until the warm-up ends.
  kStepSeconds,       // Times `steps_in_epoch`, it stands in for an `elapsed` that is absent or 0.
  kStepsInEpoch,
};

struct Capture {
  Slot slot = Slot::kOwn;
  std::string_view name;
  std::string_view text;  // In its own case.
  double number = 0;
};

struct Captures : std::vector<Capture> {
  // The last of that name.
  [[nodiscard]] const Capture* find(std::string_view name) const;
  [[nodiscard]] std::optional<double> number(std::string_view name) const;
  [[nodiscard]] std::string_view text(std::string_view name) const;
};

// Absent if `text` does not start with a value. Throws InputError if it is ambiguous.
std::optional<double> number_in(std::string_view text, ValueKind kind = ValueKind::kNumber);

// See formats/format.h for the notation.
class LinePattern {
 public:
  explicit LinePattern(std::string_view pattern);

  [[nodiscard]] const std::string& expression() const { return expression_; }
  // Appends the line's values, unless it does not match or has no value where one belongs.
  bool read(const Line& line, Captures& captures);

 private:
  struct Placeholder {
    std::string name;
    std::string unit;
    std::string constant;
    bool exact = false;  // The expression, and not the value's reader, says where it ends.
    Slot slot = Slot::kMetric;
    std::optional<ValueKind> kind;  // None for a text.
    int group = 0;
  };

  void add_placeholder(std::string_view text);
  static std::optional<double> value_of(const Placeholder& placeholder, std::string_view text);

  std::string expression_;
  std::vector<Placeholder> placeholders_;
  std::shared_ptr<const re2::RE2> compiled_;  // On first use: a log needs few of the patterns.
};

}  // namespace trainbench::logs
