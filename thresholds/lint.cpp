#include "thresholds/lint.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "results/record/metrics.h"

namespace trainbench {
namespace {

constexpr size_t kMaxProbes = 5000;

// Containment changes only at a version that a clause names or just around it, so these few
// versions stand for all: every range that the rows can cut out holds one of them.
void add_neighbours(const Version& landmark, size_t longest_release, std::set<Version>& probes) {
  std::vector<Version> near{landmark, landmark.without_local()};
  const auto vary = [&](const auto& change) {
    change(near.emplace_back(landmark.without_local()));
  };
  vary([](Version& v) { v.local = {"probe"}; });
  vary([](Version& v) { v.dev = v.dev ? v.dev->next() : Numeral(); });
  vary([](Version& v) {
    v.post = v.post ? v.post->next() : Numeral();
    v.dev.reset();
  });
  if (!landmark.pre_kind.empty()) {
    near.push_back({.epoch = landmark.epoch,
                    .release = landmark.release,
                    .pre_kind = landmark.pre_kind,
                    .pre = landmark.pre.next()});
  }
  near.push_back({.epoch = landmark.epoch, .release = landmark.release});
  for (size_t length = 1; length <= longest_release + 1; ++length) {
    Version next{.epoch = landmark.epoch, .release = landmark.release};
    next.release.resize(length);
    next.release.back() = next.release.back().next();
    near.push_back(next);
  }
  for (Version& version : near) {
    probes.insert(version);
    if (version.dev || !version.local.empty()) continue;
    version.dev = Numeral();
    probes.insert(version);
  }
}

std::set<Version> probes_for(const Table& table) {
  std::vector<Version> landmarks{Version{.release = {Numeral()}}};
  for (const Row& row : table.rows) {
    for (Version& version : row.versions.landmarks()) landmarks.push_back(std::move(version));
  }
  size_t longest = 0;
  for (const Version& version : landmarks) longest = std::max(longest, version.release.size());
  std::set<Version> probes;
  for (const Version& version : landmarks) {
    if (probes.size() <= kMaxProbes) add_neighbours(version, longest, probes);
  }
  return probes;
}

class Linter {
 public:
  Linter(const Table& table, const Strings& own_names, std::vector<LintMessage>& messages)
      : table_(table), own_names_(own_names), messages_(messages) {}

  void run() {
    check_name(table_.metric_line, "unknown-metric", "metric", table_.metric, known_metrics());
    for (const Condition& condition : table_.when.conditions) check_key(condition);
    if (!table_.version_of.empty()) {
      check_name(table_.line, "unknown-library", "library", table_.version_of, known_libraries());
    }
    check_hardware();
    check_limits();
    check_rows();
  }

 private:
  void report(int line, const char* code, std::string text, bool is_note = false) {
    messages_.push_back({.place = fmt::format("{}:{}", table_.file, line),
                         .code = code,
                         .text = std::move(text),
                         .is_note = is_note});
  }

  void check_name(int line, const char* code, const char* kind, const std::string& name,
                  const Strings& known) {
    if (includes(known, name) || includes(own_names_, name)) return;
    const std::string hint = suggestion(name, known);
    report(line, code,
           fmt::format("unknown {} {}{}", kind, quote(name),
                       hint.empty() ? "; if it is your own, declare it with --known" : hint));
  }

  // Any field is allowed in a key that names its section.
  void check_key(const Condition& condition) {
    const std::string& key = condition.key;
    const size_t dot = key.find('.');
    if (dot == std::string::npos) {
      check_name(condition.line, "unknown-key", "key", key, known_keys());
    } else {
      check_name(condition.line, "unknown-key", "section", key.substr(0, dot), known_sections());
    }
  }

  void check_hardware() {
    const bool named = std::ranges::any_of(table_.when.conditions, [](const Condition& condition) {
      return condition.key == "instance_type" || condition.key.starts_with("hardware");
    });
    if (named || !is_speed(table_.metric)) return;
    report(table_.line, "no-hardware",
           fmt::format("the limit on {} names no hardware, so it will outlive the machine it was "
                       "set for; add 'hardware' or 'instance_type' to 'when'",
                       table_.metric));
  }

  void check_limits() {
    for (const Row& row : table_.rows) {
      if (table_.metric.ends_with("_accuracy") && row.limit > 1) {
        report(row.line, "not-a-fraction",
               fmt::format("{} is a fraction, and the limit is {}", table_.metric, row.limit));
      }
    }
    const auto better = better_direction(table_.metric);
    if (better && (better == Better::kHigher) != is_floor(table_.comparison)) {
      report(table_.line, "direction",
             fmt::format("'{}' fails a run whose {} is too good", name_of(table_.comparison),
                         table_.metric),
             /*is_note=*/true);
    }
  }

  // The index of the row that applies, or the number of rows.
  [[nodiscard]] size_t row_for(const std::string& text) const {
    const auto version = Version::parse(text);
    const auto contains = [&](const Row& row) { return row.versions.contains(text, version); };
    return std::ranges::find_if(table_.rows, contains) - table_.rows.begin();
  }

  void check_rows() {
    const std::set<Version> probes = probes_for(table_);
    if (probes.size() > kMaxProbes) {
      report(table_.line, "too-many-versions", "the rows name too many versions to analyse");
      return;
    }
    const size_t none = table_.rows.size();
    std::vector<bool> reached(none + 1);
    reached[row_for("")] = true;
    for (const Row& row : table_.rows) {
      // "===" matches one spelling only.
      for (const std::string& clause : split(row.versions.text(), ',')) {
        if (clause.starts_with("===")) reached[row_for(std::string(trim(clause.substr(3))))] = true;
      }
    }
    std::vector<Version> gap;
    std::string last_covered;
    for (const Version& probe : probes) {
      const size_t row = row_for(probe.text());
      reached[row] = true;
      if (row == none) {
        gap.push_back(probe);
        continue;
      }
      report_gap(std::exchange(gap, {}), last_covered, table_.rows[row].versions.text());
      last_covered = table_.rows[row].versions.text();
    }
    report_gap(gap, last_covered, "");
    for (size_t i = 0; i < none; ++i) {
      if (reached[i]) continue;
      report(table_.rows[i].line, "unreachable-row",
             fmt::format("the row {} is unreachable: it is empty, or earlier rows take all of it",
                         quote(table_.rows[i].versions.text())));
    }
  }

  void report_gap(const std::vector<Version>& gap, const std::string& below,
                  const std::string& above) {
    if (gap.empty() || (below.empty() && above.empty())) return;
    const auto is_unusual = [](const Version& version) {
      return version.is_prerelease() || version.post || !version.local.empty();
    };
    const Version& example = *std::ranges::min_element(gap, {}, [&](const Version& version) {
      return std::pair(is_unusual(version), version.release.size());
    });
    std::string where = fmt::format("between {} and {}", quote(below), quote(above));
    if (below.empty()) where = "before " + quote(above);
    if (above.empty()) where = "after " + quote(below);
    report(table_.line, "version-gap",
           fmt::format("no row for versions {}, such as {}", where, example.text()),
           /*is_note=*/below.empty() || is_unusual(example));
  }

  const Table& table_;
  const Strings& own_names_;
  std::vector<LintMessage>& messages_;
};

}  // namespace

std::vector<LintMessage> lint(const Thresholds& thresholds, const Strings& own_names) {
  std::vector<LintMessage> messages;
  for (const Table& table : thresholds) Linter(table, own_names, messages).run();
  return messages;
}

}  // namespace trainbench
