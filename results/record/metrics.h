// The metrics that trainbench knows by name, and which way is better for each.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/formats/fields.h"
#include "base/text/text.h"

namespace trainbench {

enum class Better : uint8_t { kHigher, kLower };

constexpr double sign_of(Better better) { return better == Better::kHigher ? 1 : -1; }
constexpr std::string_view name_of(Better better) {
  return better == Better::kHigher ? "higher" : "lower";
}

// A worsening by `fraction`, as a positive difference of logarithms.
double log_margin(Better better, double fraction);

// The first of these that a record has is its main metric.
const Strings& known_metrics();

// Read from the name's unit, so that users' own metrics work too: "_per_sec", "_ms", "loss".
std::optional<Better> better_direction(std::string_view metric);

// A rate or a time, which means nothing apart from the hardware it was measured on.
bool is_speed(std::string_view metric);

// Whether no run can have this value of a metric that trainbench knows. Some writers put 0 or -1
// for a time that they did not measure, and a percentage for a fraction; either passes any limit.
bool is_impossible(const std::string& metric, double value);

// Inference's latency at the run's batch size, or at a given one.
inline constexpr std::array kLatencyPercentiles = {50, 90, 99};
constexpr int64_t kLargestLatencyBatch = 1024;
std::string latency_metric(int percentile, std::optional<int64_t> batch = {});

// The parts of a step, each in mean milliseconds.
const Strings& phase_metrics();

// A metric chosen on the command line: "images_per_sec", or "score:higher" to give its direction.
struct MetricChoice {
  std::string name;
  Better better = Better::kHigher;

  // Throws InputError if the direction is neither given nor known.
  static MetricChoice parse(std::string_view text);
};

// `chosen`, or if that is empty the main one of `metrics`, if there is one.
std::vector<MetricChoice> metrics_to_judge(const std::vector<MetricChoice>& chosen,
                                           const Metrics& metrics);

}  // namespace trainbench
