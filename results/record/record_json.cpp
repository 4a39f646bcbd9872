#include "results/record/record_json.h"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text/text.h"
#include "base/text/time.h"
#include "results/record/metrics.h"

namespace trainbench {
namespace {

template <typename T>
struct Part {
  const char* name;
  T Record::* member;
};

constexpr std::array<Part<std::string>, 4> kTexts{{{"series", &Record::series},
                                                   {"group", &Record::group},
                                                   {"pair", &Record::pair},
                                                   {"log", &Record::log}}};
constexpr std::array<Part<Fields>, 9> kSections{{{"workload", &Record::workload},
                                                 {"settings", &Record::settings},
                                                 {"build", &Record::build},
                                                 {"hardware", &Record::hardware},
                                                 {"libraries", &Record::libraries},
                                                 {"library_paths", &Record::library_paths},
                                                 {"environment", &Record::environment},
                                                 {"tuning", &Record::tuning},
                                                 {"labels", &Record::labels}}};

class RecordReader {
 public:
  explicit RecordReader(const JsonFile& file) : file_(file) {}

  [[nodiscard]] Record read(const Json& value) const {
    if (value.object() == nullptr) file_.fail(value, "a record must be a JSON object");
    file_.require_schema(value);
    Record record{.status = status(file_.member(value, "status")), .source = file_.name()};
    if (const Json* text = value.find("started_at")) record.started_at = time(*text);
    for (const auto& [name, member] : kTexts) record.*member = text_at(value, name);
    for (const auto& [name, member] : kSections) {
      // These hold versions, where 2.10 is not 2.1.
      const bool verbatim = member == &Record::build || member == &Record::libraries;
      if (const Json* section = value.find(name)) record.*member = fields(*section, name, verbatim);
    }
    if (text_of(record.workload, "model").empty()) file_.fail(value, "'workload.model' is missing");
    for (const Json& item : list_at(value, "hosts")) record.hosts.push_back(host(item));
    // Another writer may use the name for a count.
    if (const Json* ranks = value.find("ranks"); ranks != nullptr && ranks->array() != nullptr) {
      for (const Json& item : *ranks->array()) {
        if (item.object() != nullptr) record.ranks.push_back(fields(item, "a rank", false));
      }
    }
    for (const Json& item : list_at(value, "problems")) record.problems.push_back(problem(item));
    record.metrics = metrics(file_.member(value, "metrics"));
    drop_non_finite_metrics(record);
    return record;
  }

 private:
  [[nodiscard]] std::string text_at(const Json& object, const char* name) const {
    const Json* value = object.find(name);
    return value != nullptr ? file_.text(*value, name) : "";
  }

  [[nodiscard]] const Json::Array& list_at(const Json& object, const char* name) const {
    static const Json::Array none;
    const Json* value = object.find(name);
    return value != nullptr ? file_.array(*value, name) : none;
  }

  [[nodiscard]] Status status(const Json& value) const {
    const std::string name = lower(trim(file_.text(value, "'status'")));
    for (const Status known : {Status::kOk, Status::kInvalid, Status::kFailed, Status::kTimeout}) {
      if (name == name_of(known)) return known;
    }
    file_.fail(value, "'status' is {}; it must be ok, invalid, failed or timeout", quote(name));
  }

  [[nodiscard]] std::optional<double> time(const Json& value) const {
    const std::string text = file_.text(value, "'started_at'");
    const auto time = parse_time(text);
    if (!time && !text.empty()) {
      file_.fail(value, "'started_at' is {}; write it as 2026-03-01T02:00:00Z", quote(text));
    }
    return time;
  }

  [[nodiscard]] Fields fields(const Json& section, const char* what, bool verbatim) const {
    Fields result;
    const Json::Object& members = file_.object(section, what);
    result.reserve(members.size());
    for (const auto& [name, value] : members) {
      if (value.is_null()) continue;
      // A list or object from another writer still tells one configuration from another.
      Scalar& field = result[lower(name)];
      if (value.scalar() == nullptr) {
        field = json_text(value, -1);
      } else {
        field = verbatim ? Scalar(value.spelling()) : *value.scalar();
      }
    }
    return result;
  }

  [[nodiscard]] Metrics metrics(const Json& section) const {
    Metrics result;
    const Json::Object& members = file_.object(section, "'metrics'");
    result.reserve(members.size());
    for (const auto& [name, value] : members) {
      // What another writer keeps here beside its numbers is an unknown field.
      if (value.scalar() == nullptr) continue;
      if (const auto number = value.scalar()->number()) {
        result[lower(name)] = *number;
      } else if (includes(known_metrics(), lower(name))) {
        file_.fail(value, "{} must be a plain number, not {}", quote(name),
                   quote(value.spelling()));
      }
    }
    return result;
  }

  [[nodiscard]] int rank(const Json& value) const {
    const double number = file_.number(value, "a rank");
    if (!(std::abs(number) < 1e9)) file_.fail(value, "{} is not a rank", value.spelling());
    return static_cast<int>(number);
  }

  [[nodiscard]] Host host(const Json& value) const {
    Host result{.name = value.scalar() != nullptr ? value.spelling() : text_at(value, "name")};
    for (const Json& item : list_at(value, "ranks")) result.ranks.push_back(rank(item));
    for (const Json& item : list_at(value, "devices")) {
      result.devices.push_back(file_.text(item, "a device"));
    }
    return result;
  }

  // A problem that does not say it is only a warning counts as an error.
  [[nodiscard]] Problem problem(const Json& value) const {
    const bool warning = lower(trim(text_at(value, "severity"))) == "warning";
    Problem result{
        .code = text_at(value, "code"),
        .severity = warning ? Severity::kWarning : Severity::kError,
        .message = value.scalar() != nullptr ? value.spelling() : text_at(value, "message")};
    if (const Json* number = value.find("rank")) result.rank = rank(*number);
    return result;
  }

  const JsonFile& file_;
};

}  // namespace

Record record_from_json(const JsonFile& file, const Json& value) {
  return RecordReader(file).read(value);
}

std::vector<Record> records_in(const JsonFile& file) {
  const Json::Array* list = file.values().front().array();
  const Json::Array& values = list != nullptr ? *file.root().array() : file.values();
  if (values.empty()) file.fail(file.root(), "the list holds no records");
  std::vector<Record> records;
  for (const Json& value : values) {
    records.push_back(record_from_json(file, value));
    if (values.size() > 1) records.back().source += fmt::format(":{}", value.line());
  }
  return records;
}

std::vector<Record> read_records(const std::filesystem::path& path) {
  return records_in(JsonFile::read(path, kMaxRecordFileBytes));
}

void to_json(JsonOut& json, const Record& record) {
  Record safe = record;
  drop_non_finite_metrics(safe);
  json = {{"schema", 1}, {"status", name_of(safe.status)}};
  if (safe.started_at) json["started_at"] = format_time(*safe.started_at);
  for (const auto& [name, member] : kTexts) {
    if (!(safe.*member).empty()) json[name] = safe.*member;
  }
  for (const auto& [name, member] : kSections) {
    const bool optional = member == &Record::environment || member == &Record::tuning;
    if (!optional || !(safe.*member).empty()) json[name] = safe.*member;
  }
  if (!safe.ranks.empty()) json["ranks"] = safe.ranks;
  json["hosts"] = JsonOut::array();
  for (const auto& [name, ranks, devices] : safe.hosts) {
    json["hosts"].push_back({{"name", name}, {"ranks", ranks}, {"devices", devices}});
  }
  json["metrics"] = JsonOut::object();
  for (const auto& [name, value] : safe.metrics) {
    const bool whole = std::abs(value) < 1e15 && value == std::floor(value);
    json["metrics"][name] = whole ? JsonOut(static_cast<int64_t>(value)) : JsonOut(value);
  }
  json["problems"] = JsonOut::array();
  for (const auto& [code, severity, message, rank] : safe.problems) {
    json["problems"].push_back(
        {{"code", code}, {"severity", name_of(severity)}, {"message", message}});
    if (rank) json["problems"].back()["rank"] = *rank;
  }
}

std::string to_json_text(const Record& record, int indent) { return json_text(record, indent); }

}  // namespace trainbench
