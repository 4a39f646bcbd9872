// Which records measure the same thing, and in what the others differ.
#pragma once

#include <string>
#include <vector>

#include "base/text/text.h"
#include "results/record/record.h"

namespace trainbench {

using Runs = std::vector<const Record*>;

// Ratios and logarithms need a positive value, and 0 is how some writers say "not measured".
bool has_positive(const Record& run, std::string_view metric);
// From the runs that have the metric.
std::vector<double> values_of(const Runs& runs, std::string_view metric);
// The last of those that started latest.
const Record& newest_of(const Runs& runs);
// Every metric that any of the runs has.
Metrics metrics_in(const Runs& runs);

// Equal for fields that mean the same, in whatever order, case and quoting they were written.
std::string canonical_text(const Fields& fields);

// What `compare` needs to agree: the workload and the hardware.
std::string configuration_key(const Record& record);
// What `history` needs to agree: those, the settings, the framework and the series name.
std::string series_key(const Record& record);

struct Difference {
  std::string field;  // "libraries.cudnn".
  std::string before;
  std::string after;

  [[nodiscard]] std::string text() const;
};

Strings texts_of(const std::vector<Difference>& differences);

// Each lists the fields whose values differ between two groups of runs.
std::vector<Difference> configuration_differences(const Runs& before, const Runs& after);
// Build, libraries and their paths, settings, environment (the transport is there) and hosts.
std::vector<Difference> environment_differences(const Runs& before, const Runs& after);

// Why two records are of different series.
std::vector<Difference> series_differences(const Record& before, const Record& after);

// A short name for what each record measured, with the fields that tell like ones apart.
Strings distinct_names(const Runs& records);

struct NamedRuns {
  std::string name;
  Runs runs;
};
// Groups runs by series_key(), keeping their order.
std::vector<NamedRuns> by_series(const Runs& runs);

// The build in a few words: its image, or else its framework, version and commit.
std::string build_name(const Record& record);

}  // namespace trainbench
