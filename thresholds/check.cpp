#include "thresholds/check.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "results/record/metrics.h"
#include "results/report/sections.h"

namespace trainbench {
namespace {

std::string subject_of(const Record& record) {
  return record.source.empty() ? text_of(record.workload, "model") : record.source;
}

bool holds(Comparison comparison, double value, double limit) {
  if (value == limit)
    return comparison == Comparison::kAtLeast || comparison == Comparison::kAtMost;
  return is_floor(comparison) ? value > limit : value < limit;
}

std::string words_for(Comparison comparison) { return join(split(name_of(comparison), '_'), " "); }

// One table applied to one record.
class Check {
 public:
  Check(const Record& record, const Table& table)
      : record_(record),
        table_(table),
        version_(table.version_of.empty() ? text_of(record.build, "version")
                                          : text_of(record.libraries, table.version_of)),
        value_(record.metrics.find(table.metric)) {}

  [[nodiscard]] Finding judge(const Strings& missing_keys) const {
    if (!missing_keys.empty()) {
      const auto condition =
          std::ranges::find(table_.when.conditions, missing_keys[0], &Condition::key);
      return error(condition->line, missing_fields(missing_keys));
    }
    if (value_ == nullptr) return error(table_.metric_line, missing_metric());
    if (is_impossible(table_.metric, *value_)) {
      return conclude(Verdict::kInvalid,
                      fmt::format("{} is {}, which is no measurement", table_.metric, *value_));
    }
    // A misspelt library would otherwise take the "*" row for ever.
    if (version_.empty() && !table_.version_of.empty() &&
        !includes(known_libraries(), table_.version_of)) {
      return error(
          table_.line,
          fmt::format("'version_of' names {}, a library that the record lacks{}",
                      quote(table_.version_of), suggestion(table_.version_of, known_libraries())));
    }
    for (const Row& row : table_.rows) {
      if (row.versions.contains(version_)) return against(row, *value_);
    }
    return error(table_.rows.front().line, missing_row());
  }

 private:
  [[nodiscard]] Finding against(const Row& row, double value) const {
    std::optional<double> margin;
    if (row.limit != 0) {
      const double excess = is_floor(table_.comparison) ? value - row.limit : row.limit - value;
      margin = excess / std::abs(row.limit);
    }
    if (holds(table_.comparison, value, row.limit))
      return conclude(Verdict::kPass, "", &row, margin);
    const std::string reason = fmt::format(
        "{} is {}, and must be {} {} ({})", table_.metric, value, words_for(table_.comparison),
        row.limit, row.line > 0 ? fmt::format("{}:{}", table_.file, row.line) : table_.name);
    return conclude(Verdict::kFail, reason, &row, margin);
  }

  [[nodiscard]] Finding error(int line, const std::string& cause) const {
    return conclude(Verdict::kError,
                    fmt::format("{}:{}: {}: {}", table_.file, line, subject_of(record_), cause));
  }

  [[nodiscard]] Finding conclude(Verdict verdict, const std::string& reason,
                                 const Row* row = nullptr,
                                 std::optional<double> margin = {}) const {
    Finding finding{.verdict = verdict,
                    .subject = subject_of(record_),
                    .metric = table_.metric,
                    .reason = reason};
    const std::string table = table_.name.empty() ? table_.place() : table_.name;
    finding.cells = {
        value_ != nullptr ? show_number(*value_) : "", words_for(table_.comparison),
        row != nullptr ? show_number(row->limit) : "", margin ? show_change(*margin) : "",
        row != nullptr ? row->versions.text() : "",    table};
    finding.add({{"record", finding.subject},
                 {"metric", table_.metric},
                 {"value", value_ != nullptr ? JsonOut(*value_) : JsonOut()},
                 {"comparison", name_of(table_.comparison)},
                 {"limit", row != nullptr ? JsonOut(row->limit) : JsonOut()},
                 {"margin", or_null(margin)},
                 {"row", row != nullptr ? JsonOut(row->versions.text()) : JsonOut()},
                 {"version", version_.empty() ? JsonOut() : JsonOut(version_)},
                 {"table", table}});
    return finding;
  }

  static std::string missing_fields(const Strings& keys) {
    const std::string& key = keys.front();
    std::string remedy = includes(known_keys(), key) ? "" : suggestion(key, known_keys());
    if (includes({"model", "device", "data", "nodes", "epoch_size", "instance_type"}, key)) {
      remedy = "; import takes it as --" + join(split(key, '_'), "-");
    }
    return fmt::format("the table may apply, but the record has no {}{}", join(keys, " and no "),
                       remedy);
  }

  [[nodiscard]] std::string missing_metric() const {
    Strings names;
    for (const auto& [name, value] : record_.metrics) names.push_back(name);
    const bool misspelt = !includes(known_metrics(), table_.metric);
    return fmt::format("the record has no metric {} (it has {}){}", quote(table_.metric),
                       names.empty() ? "none" : join(names),
                       misspelt ? suggestion(table_.metric, names) : "");
  }

  [[nodiscard]] std::string missing_row() const {
    Strings rows;
    for (const Row& row : table_.rows) rows.push_back(quote(row.versions.text()));
    const std::string owner = table_.version_of.empty() ? "" : table_.version_of + " ";
    std::string cause = fmt::format("no row for {}version {}", owner, quote(version_));
    if (version_.empty()) {
      cause = fmt::format("the {}version is unknown{}, and no row is '*'", owner,
                          owner.empty() ? " (give --image or --framework-version)" : "");
    } else if (!Version::parse(version_)) {
      cause += ", which is not a PEP 440 version";
    }
    return fmt::format("{}; the rows are {}", cause, join(rows));
  }

  const Record& record_;
  const Table& table_;
  std::string version_;
  const double* value_;
};

const Condition* revision_of(const Table& table) {
  const auto found = std::ranges::find_if(table.when.conditions, [](const Condition& each) {
    return each.key == "revision" || each.key == "workload.revision";
  });
  return found == table.when.conditions.end() ? nullptr : &*found;
}

// Whether the table was written for this workload, before a release changed its speed.
bool is_outdated(const Table& table, const Record& record) {
  const Condition* revision = revision_of(table);
  if (revision == nullptr) return false;
  const auto current = parse_real(text_of(record.workload, "revision"));
  const auto is_earlier = [&](const std::string& text) {
    const auto number = parse_real(text);
    return number && number < current;
  };
  if (!std::ranges::all_of(revision->alternatives, is_earlier)) return false;
  // Such a release may also change the default kernels.
  Selector rest = table.when;
  std::erase_if(rest.conditions, [&](const Condition& each) {
    return each.key == revision->key || each.key == "cpu_conv" || each.key == "settings.cpu_conv";
  });
  return rest.match(record).mismatch.empty();
}

void add_sections(const Runs& records, Report& report) {
  constexpr size_t kMostMargins = 50;
  IntervalChart margins{.title = "How far each result is inside its limit"};
  for (const Finding* finding : report.by_severity()) {
    const JsonOut margin = finding->data ? finding->data->value("margin", JsonOut()) : JsonOut();
    if (margin.is_null() || margins.rows.size() == kMostMargins) continue;
    margins.rows.push_back({.label = finding->subject + ": " + finding->metric,
                            .verdict = finding->verdict,
                            .change = margin.get<double>()});
  }
  if (!margins.rows.empty()) report.sections.push_back({"Margins", {margins}});
  const std::vector<RunGroup> groups = by_series(records);
  add_run_sections(groups, report);
  add_environment_section(groups, report);
}

}  // namespace

Report empty_check_report() {
  return {.command = "check",
          .list_name = "checks",
          .subject_heading = "record",
          .columns = {"value", "must be", "limit", "margin", "row", "table"}};
}

bool is_gated(const Record& record, const Thresholds& thresholds) {
  return !thresholds.empty() || record.workload.contains("target_accuracy");
}

void check_record(const Record& record, const Thresholds& thresholds, Report& report) {
  const std::string subject = subject_of(record);
  if (soundness(record) != Verdict::kPass) {
    report.add_problem(soundness(record), subject, why_unsound(record));
    return;
  }
  if (const std::optional<double> target =
          parse_real(text_of(record.workload, "target_accuracy"))) {
    const Table table{.name = "--target-accuracy",
                      .file = subject,
                      .metric = "eval_accuracy",
                      .comparison = Comparison::kAtLeast,
                      .rows = {{Specifier("*"), *target}}};
    report.findings.push_back(Check(record, table).judge({}));
    if (thresholds.empty()) return;
  }
  constexpr size_t kMostListed = 4;
  const size_t before = report.findings.size();
  Strings mismatches;
  std::map<std::string, const Table*> outdated;  // By metric.
  Strings renewed;
  for (const Table& table : thresholds) {
    const Selector::Match match = table.when.match(record);
    if (match.mismatch.empty()) {
      report.findings.push_back(Check(record, table).judge(match.missing));
      if (revision_of(table) != nullptr) renewed.push_back(table.metric);
      continue;
    }
    if (is_outdated(table, record)) outdated.emplace(table.metric, &table);
    if (mismatches.size() < kMostListed)
      mismatches.push_back(fmt::format("{}: {}", table.place(), match.mismatch));
  }
  if (report.findings.size() > before) {
    // Otherwise an upgrade would silently drop a limit, and leave the verdict to looser tables.
    for (const auto& [metric, table] : outdated) {
      if (includes(renewed, metric)) continue;
      report.add_problem(
          Verdict::kError, subject,
          fmt::format("{}: the limit on {} is for an earlier revision than {}'s {}; derive it "
                      "again, or remove it",
                      table->place(), metric, subject, text_of(record.workload, "revision")));
    }
    return;
  }
  if (thresholds.size() > kMostListed) mismatches.emplace_back("...");
  const std::string version = text_of(record.build, "version");
  report.add_problem(
      Verdict::kError, subject,
      fmt::format("{}: no table applies to {}{} ({})", subject, describe(record),
                  version.empty() ? "" : ", version " + version, join(mismatches, "; ")));
}

Report check_records(const RecordSet& set, const Thresholds& thresholds,
                     const Expectations& expectations) {
  Report report = empty_check_report();
  report.notes = set.notes;
  Runs records;
  for (const Record& record : set.records) {
    records.push_back(&record);
    if (const std::string stale = expectations.staleness(record); !stale.empty()) {
      report.add_problem(Verdict::kInvalid, record.source, stale);
    } else {
      check_record(record, thresholds, report);
    }
  }
  for (const auto& [path, message] : set.damaged) {
    report.add_problem(Verdict::kError, path, message);
  }
  expectations.report_absent(set.absent, report);
  expectations.report_unmet(records, report);
  add_sections(records, report);
  return report;
}

int print_checks(const Record& record, const Thresholds& thresholds, std::FILE* stream) {
  Report report = empty_check_report();
  check_record(record, thresholds, report);
  print_report(report, stream);
  return exit_status(report.verdict());
}

}  // namespace trainbench
