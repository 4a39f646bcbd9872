#include "results/logs/patterns.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/formats/json.h"
#include "base/text/text.h"

namespace trainbench {

void MetricPatterns::add(const std::string& name, const std::string& expression) {
  if (patterns_.size() == kMaxPatterns) {
    throw InputError("more than the limit of {} metrics", kMaxPatterns);
  }
  if (expression.size() > kMaxPatternLength) {
    throw InputError("the expression is over the limit of {} characters", kMaxPatternLength);
  }
  if (std::ranges::find(patterns_, lower(name), &Pattern::name) != patterns_.end()) {
    throw InputError("the metric {} is defined twice", quote(name));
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
  patterns_.push_back({.name = lower(name), .expression = std::move(compiled)});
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

bool MetricPatterns::read(const Line& line, Record& record) const {
  bool any = false;
  for (const auto& [name, expression] : patterns_) {
    std::array<re2::StringPiece, 2> match;
    if (!expression->Match({line.raw.begin(), line.raw.size()}, 0, line.raw.size(), RE2::UNANCHORED,
                           match.data(), match.size())) {
      continue;
    }
    const auto& [whole, group] = match;
    const std::string_view text(group.data(), group.size());
    const auto value = parse_real(text);
    if (!value) throw InputError("{} matches {}, which is not a number", quote(name), quote(text));
    // "([0-9.]+)" on "1,234.5" or "5e-05" would quietly take a part of the number.
    const size_t end = group.data() + group.size() - line.raw.data();
    static const RE2 continuation(R"(^(?:[,.]|[eE][-+]?)\d)");
    if (group.end() == whole.end() &&
        RE2::PartialMatch(std::string(line.raw.substr(end, 3)), continuation)) {
      throw InputError(
          "{} matches {}, which looks like only a part of the number; make the expression match "
          "what follows too",
          quote(name), quote(text));
    }
    any = true;
    if (std::isfinite(*value)) {
      record.metrics[name] = *value;
    } else if (record.problems.empty()) {
      record.invalidate("non_finite_metric",
                        fmt::format("line {}: {} is {}", line.number, name, *value));
    }
  }
  return any;
}

void MetricPatterns::warn_of_unmatched(const Record& matches, Record& record) const {
  for (const Pattern& pattern : patterns_) {
    if (matches.metrics.contains(pattern.name)) continue;
    record.warn("metric_missing", fmt::format("no line gave the metric {}", quote(pattern.name)));
  }
}

}  // namespace trainbench
