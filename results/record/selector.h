// Picks records by their fields: a table's `when`, or --require.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text/text.h"
#include "results/record/record.h"

namespace trainbench {

// `key` is a field of `workload`, `settings` or `build`, `hardware`, `instance_type`, `series`,
// `group`, or SECTION.FIELD such as `labels.team`.
std::optional<Scalar> field_of(const Record& record, std::string_view key);

// The keys that trainbench's own records have. Other writers may add more.
const Strings& known_keys();
// The sections that a key may name.
const Strings& known_sections();

struct Condition {
  std::string key;
  Strings alternatives;  // Each may hold `*`.
  int line = 0;          // In a table.
};

struct Selector {
  std::vector<Condition> conditions;

  struct Match {
    std::string mismatch;  // The first condition that the record contradicts, in words.
    Strings missing;       // The keys that the record lacks.

    [[nodiscard]] bool holds() const { return mismatch.empty() && missing.empty(); }
  };

  // From "KEY=VALUE,KEY=VALUE". Throws InputError.
  static Selector parse(std::string_view text);

  [[nodiscard]] Match match(const Record& record) const;
  [[nodiscard]] std::string text() const;
};

// A short name for what a record measured: "resnet50 cuda fp16, batch 128, 8 ranks, p3.16xlarge".
std::string describe(const Record& record);

}  // namespace trainbench
