#include "results/logs/patterns.h"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>

#include "base/formats/json.h"
#include "base/text/text.h"
#include "results/logs/captures.h"
#include "results/logs/reader/running_median.h"

namespace trainbench {

std::string MetricPatterns::add(const std::string& name, const std::string& expression) {
  static const NamedValues<Keep> choices{{":last", Keep::kLast},   {":median", Keep::kMedian},
                                         {":least", Keep::kLeast}, {":min", Keep::kLeast},
                                         {":most", Keep::kMost},   {":max", Keep::kMost}};
  Pattern pattern{.name = lower(name)};
  if (const size_t colon = pattern.name.rfind(':'); colon > 0 && colon != std::string::npos) {
    if (const Keep* keep = choices.find(pattern.name.substr(colon))) {
      pattern.keep = *keep;
      pattern.name.resize(colon);
    }
  }
  if (patterns_.size() == kMaxPatterns) {
    throw InputError("more than the limit of {} metrics", kMaxPatterns);
  }
  if (expression.size() > kMaxPatternLength) {
    throw InputError("the expression is over the limit of {} characters", kMaxPatternLength);
  }
  if (std::ranges::find(patterns_, pattern.name, &Pattern::name) != patterns_.end()) {
    throw InputError("the metric {} is defined twice", quote(pattern.name));
  }
  RE2::Options options;
  options.set_log_errors(false);
  options.set_max_mem(1 << 20);
  auto compiled = std::make_shared<const RE2>(expression, options);
  if (!compiled->ok()) {
    throw InputError("{} is not an RE2 expression: {}", quote(expression), compiled->error());
  }
  if (compiled->NumberOfCapturingGroups() == 0) {
    throw InputError("{} needs a group, in ( ), around the number", quote(expression));
  }
  pattern.expression = std::move(compiled);
  return patterns_.emplace_back(std::move(pattern)).name;
}

void MetricPatterns::add_definitions(const std::filesystem::path& path) {
  const JsonFile file = JsonFile::read(path, size_t{1} << 20);
  const Json* list = &file.root();
  for (const char* wrapper : {"AlgorithmSpecification", "MetricDefinitions"}) {
    if (const Json* inner = list->find(wrapper)) list = inner;
  }
  for (const Json& definition : file.array(*list, "the metric definitions")) {
    const std::string name = file.text(file.member(definition, "Name"), "'Name'");
    const std::string expression = file.text(file.member(definition, "Regex"), "'Regex'");
    try {
      add(name, expression);
    } catch (const InputError& error) {
      file.fail(definition, "{}", error.what());
    }
  }
}

struct PatternReader::Tally {
  const MetricPatterns::Pattern* pattern;
  Unit unit;
  std::optional<double> kept;
  RunningMedian median;
  int64_t leading_nan_line = 0;
};

PatternReader::~PatternReader() = default;

PatternReader::PatternReader(const MetricPatterns& patterns) {
  for (const auto& pattern : patterns.patterns_) {
    tallies_.push_back({.pattern = &pattern, .unit = traits_of(pattern.name).unit});
  }
}

bool PatternReader::read(const Line& line) {
  if (tallies_.empty()) return false;
  const CaptureReader reader(line);
  bool any = false;
  for (Tally& tally : tallies_) {
    const LogValue value = reader.read(*tally.pattern->expression, tally.pattern->name, tally.unit);
    if (value.state == LogValue::State::kAbsent) continue;
    take(tally, value, line);
    any = true;
  }
  return any;
}

void PatternReader::take(Tally& tally, const LogValue& value, const Line& line) {
  using Keep = MetricPatterns::Keep;
  const auto& [name, keep, expression] = *tally.pattern;
  const double number = value.number;
  if (value.state == LogValue::State::kCutShort) {
    invalidate("log_incomplete", cut_short_message(line.number));
  } else if (std::isnan(number) && !tally.kept && is_speed(name)) {
    // A running mean is NaN until the warm-up ends.
    tally.leading_nan_line = line.number;
  } else if (!std::isfinite(number)) {
    invalidate("non_finite_metric", fmt::format("line {}: {} is {}", line.number, name, number));
  } else {
    // A first step may round to no time at all; any other value out of range taints the rest.
    if (number != 0 && is_impossible(name, number)) {
      invalidate("impossible_metric",
                 fmt::format("line {}: {}", line.number, impossible_message(name, number)));
    }
    if (keep == Keep::kMedian) tally.median.add(number);
    const double earlier = tally.kept.value_or(number);
    tally.kept = number;
    if (keep == Keep::kLeast) tally.kept = std::min(earlier, number);
    if (keep == Keep::kMost) tally.kept = std::max(earlier, number);
  }
}

void PatternReader::invalidate(const char* code, std::string message) {
  if (!problem_) problem_ = Problem{.code = code, .message = std::move(message)};
}

void PatternReader::report(Record& record) const {
  if (problem_) record.invalidate(problem_->code, problem_->message);
  for (const Tally& tally : tallies_) {
    const std::string& name = tally.pattern->name;
    if (tally.kept) {
      record.metrics[name] = tally.median.value().value_or(*tally.kept);
    } else if (tally.leading_nan_line > 0) {
      record.invalidate("non_finite_metric",
                        fmt::format("line {}: {} is nan", tally.leading_nan_line, name));
    } else {
      record.warn("metric_missing", fmt::format("no line gave the metric {}", quote(name)));
    }
  }
}

bool PatternReader::has(std::string_view metric) const {
  return std::ranges::any_of(
      tallies_, [&](const Tally& tally) { return tally.kept && tally.pattern->name == metric; });
}

}  // namespace trainbench
