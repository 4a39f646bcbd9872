#include "thresholds/table.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/formats/json.h"
#include "base/shipped.h"
#include "base/text/text_stream.h"

namespace trainbench {
namespace {

constexpr size_t kMaxRows = 200;
constexpr std::array kComparisons{Comparison::kAbove, Comparison::kBelow, Comparison::kAtLeast,
                                  Comparison::kAtMost};

Selector read_when(const JsonFile& file, const Json& when) {
  Selector selector;
  for (const auto& [key, value] : file.object(when, "'when'")) {
    Condition condition{.key = lower(trim(key)), .line = value.line()};
    for (const Json& wanted : value.array() != nullptr ? *value.array() : Json::Array{value}) {
      condition.alternatives.emplace_back(trim(file.text(wanted, quote(key))));
    }
    if (condition.alternatives.empty()) file.fail(value, "{} has no alternatives", quote(key));
    selector.conditions.push_back(std::move(condition));
  }
  return selector;
}

Row read_row(const JsonFile& file, std::string_view specifier, const Json& value) {
  const double limit = file.number(value, "a limit");
  if (!std::isfinite(limit)) file.fail(value, "a limit must be finite, not {}", limit);
  try {
    return {.versions = Specifier(specifier), .limit = limit, .line = value.line()};
  } catch (const InputError& error) {
    file.fail(value, "{}", error.what());
  }
}

std::vector<Row> read_rows(const JsonFile& file, const Json& limit) {
  if (limit.object() == nullptr) return {read_row(file, "*", limit)};
  if (limit.object()->empty()) file.fail(limit, "the limit has no rows");
  if (limit.object()->size() > kMaxRows)
    file.fail(limit, "more than the limit of {} rows", kMaxRows);
  std::vector<Row> rows;
  for (const auto& [specifier, value] : *limit.object()) {
    rows.push_back(read_row(file, specifier, value));
  }
  return rows;
}

void read_table(const JsonFile& file, const Json& json, Thresholds& thresholds) {
  if (json.object() == nullptr) file.fail(json, "a table must be an object, in {{ }}");
  file.allow_keys(json, {"name", "when", "metric", "own_metric", "version_of", "above", "below",
                         "at_least", "at_most"});
  // A null where a condition or a limit was meant must not widen or drop the table.
  for (const auto& [key, value] : *json.object()) {
    if (value.is_null()) file.fail(value, "{} is null", quote(key));
  }
  Table table{.file = file.name(),
              .line = json.line(),
              .metric = lower(trim(file.text(file.member(json, "metric"), "'metric'"))),
              .metric_line = file.member(json, "metric").line()};
  if (const Json* name = json.find("name")) table.name = file.text(*name, "'name'");
  if (const Json* own = json.find("own_metric"))
    table.own_metric = lower(file.text(*own, "'own_metric'")) == "true";
  if (const Json* when = json.find("when")) table.when = read_when(file, *when);
  if (const Json* library = json.find("version_of")) {
    table.version_of = lower(trim(file.text(*library, "'version_of'")));
  }
  const size_t before = thresholds.size();
  for (const Comparison comparison : kComparisons) {
    const Json* limit = json.find(name_of(comparison));
    if (limit == nullptr) continue;
    table.comparison = comparison;
    table.rows = read_rows(file, *limit);
    thresholds.push_back(table);
  }
  if (thresholds.size() == before) {
    file.fail(json, "the table has no limit: give above, below, at_least or at_most");
  }
}

}  // namespace

std::string_view name_of(Comparison comparison) {
  constexpr std::array kNames{"above", "below", "at_least", "at_most"};
  return kNames.at(static_cast<size_t>(comparison));
}

std::string Table::place() const { return fmt::format("{}:{}", file, line); }

std::string Table::version_text(const Record& record) const {
  return version_of.empty() ? text_of(record.build, "version")
                            : text_of(record.libraries, version_of);
}

const Row* Table::row_for(const VersionText& version) const {
  const auto contains = [&](const Row& row) { return row.versions.contains(version); };
  const auto found = std::ranges::find_if(rows, contains);
  return found != rows.end() ? &*found : nullptr;
}

bool Table::is_met(const Row& row, double value) const {
  if (value == row.limit)
    return comparison == Comparison::kAtLeast || comparison == Comparison::kAtMost;
  return is_floor(comparison) ? value > row.limit : value < row.limit;
}

Thresholds parse_thresholds(const std::string& file_name, std::string_view text) {
  const JsonFile file(file_name, text);
  const Json& root = file.root();
  if (root.object() == nullptr) file.fail(root, R"(expected {{"schema": 1, "tables": [...]}})");
  if (root.find("schema") != nullptr) file.require_schema(root);
  file.allow_keys(root, {"schema", "tables"});
  file.require_schema(root);
  Thresholds thresholds;
  const Json& tables = file.member(root, "tables");
  for (const Json& table : file.array(tables, "'tables'")) read_table(file, table, thresholds);
  if (thresholds.empty()) file.fail(tables, "'tables' is empty");
  return thresholds;
}

Thresholds load_thresholds(const std::string& name) {
  TextStream stream(file_or_shipped(name, "table"));
  return parse_thresholds(name == "-" ? stream.name() : name, stream.rest(kMaxTableFileBytes));
}

const Strings& known_libraries() {
  static const Strings names{"trainbench", "driver", "cuda",  "cudnn",      "nccl",
                             "mpi",        "onednn", "torch", "tensorflow", "python"};
  return names;
}

}  // namespace trainbench
