#include "results/logs/unwrap/json_entries.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <nlohmann/json.hpp>

#include "base/formats/json.h"
#include "base/text/text.h"

namespace trainbench {
namespace {

using Keys = std::initializer_list<std::string_view>;

// Docker cuts a longer line into entries of this size.
constexpr size_t kDockerEntryBytes = 16384;
constexpr std::array kMessageMarks{R"("log")", R"(essage")", R"("MESSAGE")", R"("textPayload")"};

const Json* first_member(const Json& object, Keys keys) {
  for (const std::string_view key : keys) {
    if (const Json* value = object.find(key)) return value;
  }
  return nullptr;
}

std::string first_text(const Json& object, Keys keys) {
  const Json* value = first_member(object, keys);
  return value != nullptr ? value->spelling() : "";
}

bool is_string(const Json* value) {
  return value != nullptr && value->scalar() != nullptr &&
         std::holds_alternative<std::string>(value->scalar()->value());
}

// Such an object is the job's own, and a pattern may be after any of its members.
bool has_figures(const Json& object) {
  static const Strings wrapping =
      split("log message attrs time timestamp @timestamp date ingestiontime eventid id", ' ');
  return std::ranges::any_of(*object.object(), [](const Json::Member& member) {
    const Scalar* scalar = member.value.scalar();
    return !member.value.is_null() && !includes(wrapping, lower(member.name)) &&
           (scalar == nullptr || scalar->number());
  });
}

// Docker's json-file driver keeps a line's newline. Fluentd and Fluent Bit may drop it.
bool line_goes_on(const Json& object, const std::string& text) {
  if (const Json* tag = first_member(object, {"_p", "logtag"})) return tag->spelling() == "P";
  if (const Json* last = object.find("partial_last")) return lower(last->spelling()) != "true";
  return text.size() == kDockerEntryBytes ||
         first_member(object, {"container_id", "container_name", "kubernetes"}) == nullptr;
}

std::optional<LogEntry> container_entry(const Json& object) {
  const Json* text = object.find("log");
  if (!is_string(text)) return std::nullopt;
  std::string stream = first_text(object, {"stream", "source"});
  if (stream != "stdout" && stream != "stderr" && has_figures(object)) return std::nullopt;
  stream += first_text(object, {"container_id"});
  if (const Json* pod = object.find("kubernetes")) stream += first_text(*pod, {"pod_name"});
  LogEntry entry{.text = text->spelling(),
                 .stream = std::move(stream),
                 .time = entry_time(first_text(object, {"time", "timestamp", "@timestamp"}))};
  if (line_goes_on(object, entry.text)) return entry;
  return whole_entry(std::move(entry.text), std::move(entry.stream), entry.time);
}

// The text of a CloudWatch, Cloud Logging or journald event; null if the object is none.
const Json* event_text(const Json& object) {
  if (const Json* text = first_member(object, {"@message", "textPayload"})) return text;
  if (const Json* payload = object.find("jsonPayload")) {
    return is_string(payload->find("message")) ? payload->find("message") : payload;
  }
  const Json* text = object.find("message");
  if (!is_string(text)) return nullptr;
  if (object.find("__REALTIME_TIMESTAMP") != nullptr) return text;
  const bool is_event =
      object.object()->size() == 1 ||
      first_member(object, {"timestamp", "@timestamp", "logStreamName"}) != nullptr;
  return is_event && !has_figures(object) ? text : nullptr;
}

std::optional<LogEntry> event_entry(const Json& object) {
  const Json* text = event_text(object);
  if (text == nullptr) return std::nullopt;
  // Logs Insights' console exports a message that is JSON as an object.
  LogEntry entry = whole_entry(
      text->scalar() != nullptr ? text->spelling() : json_text(*text, -1),
      first_text(object, {"logStreamName", "@logStream"}),
      entry_time(first_text(object, {"@timestamp", "timestamp", "__REALTIME_TIMESTAMP"})));
  // A JSON logger's lines look much the same, but several ranks' need not be in order.
  entry.is_sorted = first_member(object, {"@message", "ingestionTime", "insertId"}) != nullptr;
  return entry;
}

// [{"field": "@message", "value": "..."}, ...]
Json object_of_row(const Json::Array& row) {
  Json::Object members;
  for (const Json& cell : row) {
    members.push_back({first_text(cell, {"field"}), Scalar(first_text(cell, {"value"}))});
  }
  return members;
}

}  // namespace

std::optional<LogEntry> json_entry(const std::string& text) {
  const auto has = [&](const char* mark) { return text.find(mark) != std::string::npos; };
  if (std::ranges::none_of(kMessageMarks, has) && !has(R"("jsonPayload")")) return std::nullopt;
  const JsonFile file("entry", text);
  const Json& value = file.root();
  if (value.array() != nullptr) return event_entry(object_of_row(*value.array()));
  if (value.object() == nullptr) return std::nullopt;
  if (auto entry = container_entry(value)) return entry;
  return event_entry(value);
}

LogEntry json_message(const std::string& text) {
  return whole_entry(JsonFile("entry", text).root().spelling(), "", std::nullopt);
}

std::string why_page_is_partial(const std::string& envelope, int64_t events) {
  const JsonFile file("page", envelope);
  const Json& page = file.root();
  if (const std::string status = first_text(page, {"status"});
      !status.empty() && lower(status) != "complete") {
    return fmt::format("the query's status is {}, so it lacks events", quote(status));
  }
  if (!first_text(page, {"nextToken"}).empty()) {
    return "the export's last page has a nextToken, so more events may follow";
  }
  const Json* statistics = page.find("statistics");
  const double matched = statistics != nullptr
                             ? parse_real(first_text(*statistics, {"recordsMatched"})).value_or(0)
                             : 0;
  if (!(matched > static_cast<double>(events))) return "";
  return fmt::format("the query's limit left only {} of its {} events", events, matched);
}

}  // namespace trainbench
