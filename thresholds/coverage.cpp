#include "thresholds/coverage.h"

#include <algorithm>
#include <cmath>

namespace trainbench {
namespace {

constexpr size_t kMostOthers = 5;
constexpr size_t kMostMisses = 64;

using Numbering = std::map<std::string, uint32_t>;

uint32_t number_for(const std::string& name, Numbering& numbers) {
  return numbers.try_emplace(name, numbers.size()).first->second;
}

// "settings.threads" and "threads" are one field, and any name of a machine says which it is.
std::string field_in(const std::string& key) {
  if (key == "instance_type" || key.starts_with("hardware.")) return "hardware";
  for (const std::string_view section : {"workload.", "settings.", "build."}) {
    if (key.starts_with(section)) return key.substr(section.size());
  }
  return key;
}

double last_revision_in(const Selector& when) {
  for (const Condition& condition : when.conditions) {
    if (field_in(condition.key) != "revision") continue;
    double last = -HUGE_VAL;
    for (const std::string& text : condition.alternatives)
      last = std::max(last, parse_real(text).value_or(HUGE_VAL));
    return last;
  }
  return HUGE_VAL;
}

}  // namespace

CoverageFinder::Role CoverageFinder::role_of(std::string_view field) {
  if (field == "model" || field == "engine" || field == "mode") return Role::kSubject;
  if (field == "revision") return Role::kRevision;
  return field == "cpu_conv" ? Role::kKernels : Role::kCircumstance;
}

CoverageFinder::CoverageFinder(const Thresholds& thresholds) : thresholds_(thresholds) {
  Numbering metrics;
  Numbering keys;
  Numbering topics;
  for (const Table& table : thresholds) {
    index_.add(table.when);
    tables_.push_back({number_for(table.metric, metrics), last_revision_in(table.when)});
    for (const Condition& condition : table.when.conditions) {
      const std::string field = field_in(condition.key);
      const bool is_specific = field == "revision" || !includes(condition.alternatives, "*");
      terms_.push_back({.key = number_for(condition.key, keys),
                        .topic = number_for(table.metric + '\n' + field, topics),
                        .role = role_of(field),
                        .is_specific = is_specific,
                        .names_absence = names_absence(condition)});
    }
  }
  named_topics_.resize(topics.size());
  absent_keys_.resize(keys.size());
  nearest_.resize(metrics.size());
}

Coverage CoverageFinder::find(const Record& record) {
  index_.test(record);
  named_topics_.assign(named_topics_.size(), false);
  absent_keys_.assign(absent_keys_.size(), false);
  std::ranges::fill(nearest_, SIZE_MAX);
  for (size_t table = 0; table < tables_.size(); ++table) {
    const std::span<const Fit> fits = index_.fits(table);
    tables_[table].fit = fits.empty() ? Fit::kHolds : std::ranges::max(fits);
    for (size_t i = 0; i < fits.size() && tables_[table].fit == Fit::kHolds; ++i) {
      const Term& each = term(table, i);
      if (each.is_specific) named_topics_[each.topic] = true;
      if (each.names_absence) absent_keys_[each.key] = true;
    }
  }
  const double revision = parse_real(text_of(record.workload, "revision")).value_or(-HUGE_VAL);
  Coverage coverage;
  for (size_t table = 0; table < tables_.size(); ++table) {
    if (tables_[table].fit == Fit::kContradicted) {
      if (coverage.others.size() < kMostOthers) coverage.others.push_back(entry_for(table));
      consider_miss(table, revision, coverage);
    } else if (!is_provided_for(table)) {
      coverage.applied.push_back(entry_for(table));
    }
  }
  return coverage;
}

Coverage::Entry CoverageFinder::entry_for(size_t table) const {
  const Table& source = thresholds_[table];
  if (tables_[table].fit == Fit::kHolds) return {.table = &source};
  const std::span<const Fit> fits = index_.fits(table);
  return {&source, &source.when.conditions[std::ranges::max_element(fits) - fits.begin()]};
}

// Whether the record lacks a field of this table's, and another table was written for just that.
bool CoverageFinder::is_provided_for(size_t table) const {
  const std::span<const Fit> fits = index_.fits(table);
  for (size_t i = 0; i < fits.size(); ++i) {
    if (fits[i] == Fit::kLacksField && absent_keys_[term(table, i).key]) return true;
  }
  return false;
}

void CoverageFinder::consider_miss(size_t table, double revision, Coverage& coverage) {
  const std::span<const Fit> fits = index_.fits(table);
  bool is_outdated = tables_[table].last_revision < revision;
  bool has_sibling = false;
  size_t distance = 0;
  for (size_t i = 0; i < fits.size(); ++i) {
    if (fits[i] != Fit::kContradicted) continue;
    const Term& each = term(table, i);
    const bool is_named = named_topics_[each.topic];
    if (each.role == Role::kSubject || (each.role == Role::kRevision && is_named)) return;
    // The release that raises a revision may also change the default kernels.
    is_outdated = is_outdated && each.role != Role::kCircumstance;
    has_sibling = has_sibling || is_named;
    ++distance;
  }
  if (is_outdated) distance = 0;
  size_t& nearest = nearest_[tables_[table].metric];
  if (nearest == 0 || distance > nearest || (has_sibling && !is_outdated)) return;
  if (distance < nearest) {
    std::erase_if(coverage.passed_over, [&](const Coverage::Entry& entry) {
      return entry.table->metric == thresholds_[table].metric;
    });
  }
  nearest = distance;
  Coverage::Entries& misses = is_outdated ? coverage.outdated : coverage.passed_over;
  if (misses.size() < kMostMisses) misses.push_back(entry_for(table));
}

}  // namespace trainbench
