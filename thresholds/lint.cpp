#include "thresholds/lint.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "results/record/metrics.h"

namespace trainbench {
namespace {

std::string_view release_in(const Boundary& boundary) {
  return std::string_view(boundary.key).substr(0, boundary.key.find(Version::kEndOfRelease));
}

// Whether the range holds a plain release such as 2.4, not only pre-releases, post-releases or
// local builds. Between two releases there is always a third.
bool holds_a_release(const VersionRange& range) {
  const std::string_view release = release_in(range.from);
  if (release != release_in(range.to)) return true;
  static const std::string zero = Version{}.sort_key();
  const std::string key = std::string(release) + zero.substr(zero.find(Version::kEndOfRelease));
  return range.from.key <= key && key < range.to.key;
}

// The shortest plain release in the range, or else its first version.
std::string example_in(const VersionRange& range) {
  const Version from = Version::parse(range.from.version).value_or(Version());
  const size_t longest = std::max(range.from.version.size(), range.to.version.size());
  Version version{.epoch = from.epoch};
  const auto is_inside = [&] {
    const std::string key = version.sort_key();
    return range.from.key <= key && key < range.to.key;
  };
  for (size_t i = 0; i <= longest; ++i) {
    version.release.push_back(from.release_at(i));
    if (is_inside()) return version.text();
    version.release.back() = from.release_at(i).next();
    if (is_inside()) return version.text();
    version.release.back() = from.release_at(i);
  }
  return range.from.version;
}

// The versions from a boundary up to the next span's all go to one row, or to none: rows.size().
struct Span {
  const Boundary* from = nullptr;
  size_t row = 0;
};

// All versions, in order. A "===" row takes just one of its version's spellings, so it is counted
// only on request.
std::vector<Span> spans_of(const std::vector<Row>& rows, bool with_spellings) {
  std::map<std::string_view, Span> pieces;
  const auto cut_at = [&](const Boundary& at) {
    pieces.try_emplace(at.key, Span{.from = &at, .row = rows.size()});
  };
  cut_at(Boundary::first());
  for (const Row& row : rows) {
    for (const auto& [from, to] : row.versions.ranges()) {
      cut_at(from);
      cut_at(to);
    }
  }
  pieces.erase(Boundary::end().key);
  for (size_t row = 0; row < rows.size(); ++row) {
    if (!with_spellings && !rows[row].versions.spelling().empty()) continue;
    for (const auto& [from, to] : rows[row].versions.ranges()) {
      const auto end = pieces.find(to.key);
      for (auto piece = pieces.find(from.key); piece != end; ++piece)
        piece->second.row = std::min(piece->second.row, row);
    }
  }
  std::vector<Span> spans;
  for (const auto& [key, piece] : pieces) {
    if (spans.empty() || spans.back().row != piece.row) spans.push_back(piece);
  }
  return spans;
}

class Linter {
 public:
  Linter(const Table& table, const Strings& own_names, std::vector<LintMessage>& messages)
      : table_(table), own_names_(own_names), messages_(messages) {}

  void run() {
    if (!table_.own_metric)
      check_name(table_.metric_line, "unknown-metric", "metric", table_.metric, known_metrics());
    for (const Condition& condition : table_.when.conditions) check_key(condition);
    if (!table_.version_of.empty()) {
      check_name(table_.line, "unknown-library", "library", table_.version_of, known_libraries());
    }
    check_hardware();
    check_limits();
    check_gaps();
    check_reach();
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
    if (!lacks_hardware(table_.metric, table_.when)) return;
    report(table_.line, "no-hardware",
           fmt::format("the limit on {} names no hardware, so it will outlive the machine it was "
                       "set for; add 'hardware' or 'instance_type' to 'when'",
                       table_.metric));
  }

  void check_limits() {
    for (const Row& row : table_.rows) {
      if (!table_.own_metric && table_.metric.ends_with("_accuracy") && row.limit > 1) {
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

  void check_reach() {
    const std::vector<Row>& rows = table_.rows;
    std::vector<bool> reached(rows.size() + 1);
    for (const Span& span : spans_of(rows, /*with_spellings=*/false)) reached[span.row] = true;
    for (size_t i = 0; i < rows.size(); ++i) {
      const Specifier& versions = rows[i].versions;
      // "*" also takes an unknown version, and "===" takes its one spelling.
      if (reached[i] || table_.row_for(VersionText(versions.spelling())) == &rows[i]) continue;
      report(rows[i].line, "unreachable-row",
             fmt::format("the row {} is unreachable: it is empty, or earlier rows take all of it",
                         quote(versions.text())));
    }
  }

  void check_gaps() {
    const std::vector<Row>& rows = table_.rows;
    const std::vector<Span> spans = spans_of(rows, /*with_spellings=*/true);
    const auto name = [&](size_t span) { return quote(rows[spans[span].row].versions.text()); };
    for (size_t i = 0; i < spans.size() && spans.size() > 1; ++i) {
      if (spans[i].row < rows.size()) continue;
      const bool is_last = i + 1 == spans.size();
      const VersionRange gap{*spans[i].from, is_last ? Boundary::end() : *spans[i + 1].from};
      const bool is_note = i == 0 || !holds_a_release(gap);
      std::string where = i == 0 ? "before " + name(1) : "after " + name(i - 1);
      if (i > 0 && !is_last) where = fmt::format("between {} and {}", name(i - 1), name(i + 1));
      report(table_.line, "version-gap",
             fmt::format("no row for versions {}, such as {}", where, example_in(gap)), is_note);
    }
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

bool lacks_hardware(const std::string& metric, const Selector& when) {
  const auto names_hardware = [](const Condition& condition) {
    return condition.key == "instance_type" || condition.key.starts_with("hardware");
  };
  return std::ranges::none_of(when.conditions, names_hardware) && is_speed(metric);
}

}  // namespace trainbench
