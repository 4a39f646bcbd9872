#include "thresholds/derive.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "base/formats/json.h"
#include "base/statistics.h"
#include "base/text/version.h"
#include "results/record/configuration.h"
#include "results/record/selector.h"

namespace trainbench {
namespace {

constexpr size_t kFewestRuns = 3;
constexpr double kFalseAlarmRate = 0.01;

Fields when_for(const Record& record) {
  Fields when;
  for (const char* section : {"workload", "hardware", "settings"}) {
    for (const auto& [name, value] : record.section(section)) {
      if (value.canonical().empty()) continue;
      const bool plain = includes(known_keys(), name) && field_of(record, name) == value;
      const std::string key = plain ? name : fmt::format("{}.{}", section, name);
      if (field_of(record, key)) when[key == "hardware.name" ? "hardware" : key] = value;
    }
  }
  if (const auto framework = field_of(record, "build.framework")) when["framework"] = *framework;
  if (!record.series.empty()) when["series"] = record.series;
  return when;
}

// Runs of one minor version share a row; those of an unknown version sort first.
std::optional<Version> minor_version(const Record& record) {
  const auto version = Version::parse(text_of(record.build, "version"));
  if (!version) return std::nullopt;
  return Version{.epoch = version->epoch,
                 .release = {version->release_at(0), version->release_at(1)}};
}

// A prediction bound for one more run, and never one that a given run would have missed.
double limit_for(const std::vector<double>& logs, Better better, const DeriveOptions& options) {
  const double sign = -sign_of(better);
  const auto count = static_cast<double>(logs.size());
  double distance = log_margin(better, options.margin.value_or(options.min_margin));
  if (!options.margin) {
    const double spread = std::sqrt(variance(logs) * (1 + 1 / count));
    distance = std::max(distance, t_critical(kFalseAlarmRate, count - 1) * spread);
    const auto [least, most] = std::ranges::minmax(logs);
    distance = std::max(distance, sign * ((sign < 0 ? least : most) - mean(logs)) + 1e-9);
  }
  const double limit = std::exp(mean(logs) + sign * distance);
  // Four digits, rounded away from the runs.
  const double unit = std::pow(10, std::floor(std::log10(limit)) - 3);
  const double rounded = sign * std::ceil(sign * limit / unit - 1e-9) * unit;
  return parse_real(fmt::format("{:.5g}", rounded)).value_or(limit);
}

// Open-ended, so that the next release is held to the newest limit.
std::string row_name(const std::optional<Version>& version, const Runs& runs) {
  if (!version) return "*";
  const bool early = std::ranges::any_of(runs, [&](const Record* run) {
    return Version::parse(text_of(run->build, "version")) < version;
  });
  return ">=" + version->text() + (early ? ".dev0" : "");
}

// Null if no row gets a limit; `proposal` is told why.
JsonOut table_for(const RunGroup& group, const MetricChoice& metric, const DeriveOptions& options,
                  Proposal& proposal) {
  std::map<std::optional<Version>, Runs, std::greater<>> by_version;
  for (const Record* run : group.runs) {
    if (has_positive(*run, metric.name)) by_version[minor_version(*run)].push_back(run);
  }
  if (by_version.empty())
    proposal.notes.push_back(fmt::format("{}: no run has {}", group.name, metric.name));
  JsonOut rows;
  Strings sources;
  for (const auto& [version, members] : by_version) {
    const std::string row = row_name(version, members);
    if (members.size() < kFewestRuns && !options.margin) {
      proposal.too_few_runs = true;
      proposal.notes.push_back(fmt::format(
          "{}: no limit for the row {}: a spread needs {} runs, not {}; or give --margin",
          group.name, quote(row), kFewestRuns, members.size()));
      continue;
    }
    std::vector<double> logs;
    for (const Record* run : members) logs.push_back(std::log(*run->metrics.find(metric.name)));
    rows[row] = limit_for(logs, metric.better, options);
    sources.push_back(
        fmt::format("{} near {:.4g}", count_of(logs.size(), "run"), std::exp(mean(logs))));
  }
  if (rows.is_null()) return rows;
  return {{"name", fmt::format("{} ({})", group.name, join(sources, "; "))},
          {"when", when_for(*group.runs.front())},
          {"metric", metric.name},
          {metric.better == Better::kHigher ? "at_least" : "at_most",
           rows.begin().key() == "*" ? rows.front() : rows}};
}

}  // namespace

Proposal derive_thresholds(const std::vector<Record>& records, const DeriveOptions& options) {
  Proposal proposal;
  Runs good;
  for (const Record& record : records) {
    if (const std::string fault = why_no_baseline(record); fault.empty()) {
      good.push_back(&record);
    } else {
      proposal.notes.push_back(fmt::format("left out {}: {}", record.source, fault));
    }
  }
  JsonOut tables;
  for (const RunGroup& group : by_series(good)) {
    for (const MetricChoice& metric : metrics_to_judge(options.metrics, metrics_in(group.runs))) {
      const JsonOut table = table_for(group, metric, options, proposal);
      if (!table.is_null()) tables.push_back(table);
    }
  }
  if (!tables.is_null()) proposal.text = json_text({{"schema", 1}, {"tables", tables}}) + "\n";
  return proposal;
}

}  // namespace trainbench
