// Converts between JSON and text.
#include <strings.h>

#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>

#include "base/formats/json.h"
#include "base/text/text.h"

namespace trainbench {
namespace {

// Copies a whole string, one of Python's special numbers (in quotes), or else one character.
size_t copy_token(std::string_view text, std::string& strict) {
  for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
    if (text[0] != word[0] || !text.starts_with(word)) continue;
    strict.append("\"").append(word).append("\"");
    return word.size();
  }
  size_t length = 1;
  if (text[0] == '"') {
    while (length < text.size() && text[length] != '"') length += text[length] == '\\' ? 2 : 1;
    length = std::min(length + 1, text.size());
  }
  strict += text.substr(0, length);
  return length;
}

// The length of the comment that `text` starts with; 0 if there is none, or it never ends.
size_t comment_length(std::string_view text) {
  if (text.starts_with("//") || text.starts_with('#')) {
    return std::min(text.find_first_of("\r\n"), text.size());
  }
  const size_t end = text.starts_with("/*") ? text.find("*/", 2) : std::string_view::npos;
  return end == std::string_view::npos ? 0 : end + 2;
}

// Rewrites what people add to JSON as strict JSON, leaving every token on its line.
std::string to_strict(std::string_view text) {
  std::string strict;
  strict.reserve(text.size());
  size_t last_token = 0;
  size_t open_comma = 0;  // A comma that follows a value and has nothing after it yet.
  while (!text.empty()) {
    const char first = text[0];
    size_t length = comment_length(text);
    if (length > 0) {
      strict.append(std::ranges::count(text.substr(0, length), '\n'), '\n') += ' ';
    } else if (first == ' ' || first == '\t' || first == '\n' || first == '\r') {
      strict += first;
      length = 1;
      while (length < text.size() && text[length] == ' ') ++length;  // Indentation is half a file.
    } else if (first == '/' || first == '\0') {
      return strict + first + '?';  // The parser refuses this; a NUL would look like the end.
    } else {
      if (open_comma > 0 && (first == '}' || first == ']')) strict[open_comma] = ' ';
      const bool follows_value =
          !strict.empty() && strict[last_token] != '[' && strict[last_token] != '{';
      open_comma = first == ',' && follows_value ? strict.size() : 0;
      last_token = strict.size();
      length = copy_token(text, strict);
    }
    text.remove_prefix(length);
  }
  return strict;
}

// How far the parser has read.
struct Position {
  const char* next;
  int line = 1;
  int token_line = 1;  // The parser looks one character past a number, which may be a newline.
};

// An input iterator that keeps a Position up to date.
struct Cursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  Position* position;

  reference operator*() const { return *position->next; }
  Cursor& operator++() {
    if (*position->next++ == '\n') {
      ++position->line;
    } else {
      position->token_line = position->line;
    }
    return *this;
  }
  bool operator==(const Cursor& other) const { return position->next == other.position->next; }
};

}  // namespace

// Receives nlohmann's SAX events.
class JsonBuilder {
 public:
  JsonBuilder(const std::string& file, const Position& position, Json& top)
      : file_(file), position_(position), open_{&top} {}

  bool null() { return place(Json()); }
  bool boolean(bool value) { return place(Scalar(value)); }
  bool number_integer(int64_t value) { return place(Scalar(value)); }
  bool number_unsigned(uint64_t value) {
    return place(value > INT64_MAX ? Scalar(static_cast<double>(value)) : Scalar(value));
  }
  bool number_float(double value, const std::string& spelling) {
    Json number = Scalar(value);
    number.spelling_ = spelling;
    return place(std::move(number));
  }
  bool string(const std::string& value) { return place(Scalar(value)); }
  static bool binary(const nlohmann::ordered_json::binary_t& /*unused*/) { return false; }
  bool start_object(size_t /*size*/) { return open(Json::Object()); }
  bool start_array(size_t /*size*/) { return open(Json::Array()); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(const std::string& name) {
    const Json::Object& members = *open_.back()->object();
    if (members.size() == JsonFile::kMaxMembers) {
      fail(fmt::format("an object has more than the limit of {} keys", JsonFile::kMaxMembers));
    }
    for (const auto& [other, value] : members) {
      if (other.size() == name.size() && ::strcasecmp(other.c_str(), name.c_str()) == 0) {
        fail(fmt::format("duplicate key {}, first on line {}", quote(name), value.line()));
      }
    }
    key_ = name;
    return true;
  }

  bool parse_error(size_t /*offset*/, const std::string& /*token*/, const std::exception& error) {
    // The library's message starts with its own code and position, and may end with long input.
    std::string_view cause = error.what();
    const size_t dash = cause.find(" - ");
    cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find(']') + 2);
    fail("not valid JSON: " + printable(cause.substr(0, 160)));
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError("{}:{}: {}", file_, position_.token_line, cause);
  }

  Json& append(Json value) {
    value.line_ = position_.token_line;
    auto& parent = open_.back()->value_;
    if (auto* items = std::get_if<Json::Array>(&parent))
      return items->emplace_back(std::move(value));
    auto& members = std::get<Json::Object>(parent);
    members.push_back({.name = std::move(key_), .value = std::move(value)});
    return members.back().value;
  }

  bool place(Json value) {
    append(std::move(value));
    return true;
  }

  bool open(Json container) {
    if (open_.size() > JsonFile::kMaxDepth) {
      fail(fmt::format("nested deeper than the limit of {} levels", JsonFile::kMaxDepth));
    }
    open_.push_back(&append(std::move(container)));
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  const std::string& file_;
  const Position& position_;
  std::vector<Json*> open_;  // Only the innermost grows, so the others stay where they are.
  std::string key_;
};

JsonFile::JsonFile(std::string name, std::string_view text) : name_(std::move(name)) {
  const std::string strict = to_strict(text);
  const size_t length = strict.find_last_not_of(" \t\r\n") + 1;
  if (length == 0) throw InputError("{}: the file is empty", name_);
  Position position{.next = strict.data()};
  Position end{.next = strict.data() + length};
  Json top = Json::Array();
  JsonBuilder builder(name_, position, top);
  while (position.next != end.next) {
    nlohmann::ordered_json::sax_parse(Cursor{&position}, Cursor{&end}, &builder,
                                      nlohmann::json::input_format_t::json, /*strict=*/false);
  }
  values_ = std::move(std::get<Json::Array>(top.value_));
}

void to_json(JsonOut& out, const Scalar& value) {
  std::visit([&](const auto& held) { out = held; }, value.value());
}

void to_json(JsonOut& out, const Fields& fields) {
  out = JsonOut::object_t(fields.begin(), fields.end());
}

void to_json(JsonOut& out, const Json& value) {
  if (value.scalar() != nullptr) out = *value.scalar();
  if (value.array() != nullptr) out = *value.array();
  if (value.object() == nullptr) return;
  out = JsonOut::object();
  for (const auto& [name, member] : *value.object()) out[name] = member;
}

JsonOut or_null(const std::optional<Scalar>& value) { return value ? JsonOut(*value) : JsonOut(); }

std::string json_text(const JsonOut& value, int indent) {
  return value.dump(indent, ' ', false, JsonOut::error_handler_t::replace);
}

}  // namespace trainbench
