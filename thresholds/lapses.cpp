#include "thresholds/lapses.h"

#include <fmt/core.h>

#include <algorithm>

namespace trainbench {
namespace {

std::string mismatch(const Record& record, const Condition& condition) {
  constexpr size_t kMostShown = 12;
  Strings wanted;
  for (const std::string& text : condition.alternatives) {
    if (wanted.size() == kMostShown) break;
    wanted.push_back(text.empty() ? "absent" : text);
  }
  return fmt::format("{} is {}, not {}{}", condition.key,
                     quote(field_of(record, condition.key).value_or("").text()),
                     join(wanted, " or "),
                     wanted.size() < condition.alternatives.size() ? " or ..." : "");
}

void report_uncovered(const Record& record, const Coverage& coverage, Report& report) {
  Strings mismatches;
  for (const auto& [table, unmet] : coverage.others)
    mismatches.push_back(table->place() + ": " + mismatch(record, *unmet));
  constexpr size_t kMostListed = 4;
  if (mismatches.size() > kMostListed) mismatches.back() = "...";
  const std::string version = text_of(record.build, "version");
  report.add_problem(
      Verdict::kError, subject_of(record),
      fmt::format("{}: no table applies to {}{} ({})", subject_of(record), describe(record),
                  version.empty() ? "" : ", version " + version, join(mismatches, "; ")));
}

// A limit for any hardware, which a result ten times as bad would still meet.
bool is_sanity_floor(const Table& table, const Record& record, double value) {
  const Row* row = table.row_for(VersionText(table.version_text(record)));
  return row != nullptr && std::ranges::any_of(table.when.conditions, takes_any_hardware) &&
         table.is_met(*row, is_floor(table.comparison) ? value / 10 : value * 10);
}

bool has_only_sanity_floors(const Record& record, const Coverage& coverage, const Table& missed,
                            double value) {
  bool has_one = false;
  for (const auto& [table, unmet] : coverage.applied) {
    if (table->metric != missed.metric ||
        is_floor(table->comparison) != is_floor(missed.comparison))
      continue;
    if (!is_sanity_floor(*table, record, value)) return false;
    has_one = true;
  }
  return has_one;
}

// Any row counts where the version is unknown: the change may have hidden that too.
const Row* missed_row(const Table& table, const Record& record, double value) {
  const auto is_met = [&](const Row& row) { return table.is_met(row, value); };
  if (std::ranges::all_of(table.rows, is_met)) return nullptr;  // Spares parsing the version.
  const VersionText version(table.version_text(record));
  const Row* own = table.row_for(version);
  for (const Row& row : table.rows) {
    if ((version.key.empty() || &row == own) && !is_met(row)) return &row;
  }
  return nullptr;
}

// The text names the configuration, so that its runs share one note.
void note(const Record& record, const Table& table, const Row& row, const std::string& cause,
          Report& report) {
  const std::string text =
      fmt::format("{}: {} would miss the limit of {} on {}, which does not apply: {}",
                  table.place(), describe(record), show_number(row.limit), table.metric, cause);
  if (!includes(report.notes, text)) report.notes.push_back(text);
}

void report_passed_over(const Record& record, const Coverage& coverage, Report& report) {
  Strings reported;
  for (const auto& [table, unmet] : coverage.passed_over) {
    const double* value = record.metrics.find(table->metric);
    if (value == nullptr || includes(reported, table->metric)) continue;
    const Row* row = missed_row(*table, record, *value);
    if (row == nullptr) continue;
    reported.push_back(table->metric);
    if (!has_only_sanity_floors(record, coverage, *table, *value)) {
      note(record, *table, *row, mismatch(record, *unmet), report);
      continue;
    }
    report.add_problem(
        Verdict::kInconclusive, subject_of(record),
        fmt::format("only a sanity floor judges {}, and {} would miss the limit of {} at {}, "
                    "which does not apply: {}; change that table's 'when', or add one for this {}",
                    table->metric, show_number(*value), show_number(row->limit), table->place(),
                    mismatch(record, *unmet), unmet->key));
  }
}

void report_unknown_versions(const Record& record, const Coverage& coverage, Report& report) {
  for (const auto& [table, unmet] : coverage.applied) {
    const double* value = record.metrics.find(table->metric);
    if (value == nullptr || unmet != nullptr || table->rows.size() == 1) continue;
    const Row* row = missed_row(*table, record, *value);
    if (row == nullptr) continue;
    const Row* own = table->row_for(VersionText(table->version_text(record)));
    if (own != nullptr && table->is_met(*own, *value))
      note(record, *table, *row, "the version is unknown", report);
  }
}

}  // namespace

std::string subject_of(const Record& record) {
  return record.source.empty() ? text_of(record.workload, "model") : record.source;
}

void report_lapses(const Record& record, const Coverage& coverage, Report& report) {
  if (coverage.applied.empty()) {
    report_uncovered(record, coverage, report);
    return;
  }
  const std::string subject = subject_of(record);
  for (const auto& [table, unmet] : coverage.outdated) {
    report.add_problem(
        Verdict::kError, subject,
        fmt::format("{}: the limit on {} is for an earlier revision than {}'s {}; derive it "
                    "again, or remove it",
                    table->place(), table->metric, subject, text_of(record.workload, "revision")));
  }
  report_passed_over(record, coverage, report);
  report_unknown_versions(record, coverage, report);
}

}  // namespace trainbench
