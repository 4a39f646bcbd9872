#include "base/formats/json.h"

#include <strings.h>

#include <algorithm>

#include "base/text/text.h"
#include "base/text/text_stream.h"

namespace trainbench {

Json::Json() = default;
Json::Json(Scalar scalar) : value_(std::move(scalar)) {}
Json::Json(Array items) : value_(std::move(items)) {}
Json::Json(Object members) : value_(std::move(members)) {}
Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json& Json::operator=(const Json& other) = default;
Json& Json::operator=(Json&& other) noexcept = default;
Json::~Json() = default;

const Json* Json::find(std::string_view name) const {
  if (object() == nullptr) return nullptr;
  for (const Member& member : *object()) {
    const bool same = member.name.size() == name.size() &&
                      ::strncasecmp(member.name.c_str(), name.begin(), name.size()) == 0;
    if (same) return member.value.is_null() ? nullptr : &member.value;
  }
  return nullptr;
}

std::string Json::spelling() const {
  return spelling_.empty() && scalar() != nullptr ? scalar()->text() : spelling_;
}

JsonFile JsonFile::read(const std::filesystem::path& path, size_t limit_bytes) {
  TextStream stream(path);
  return {stream.name(), stream.rest(limit_bytes)};
}

const Json& JsonFile::root() const {
  if (values_.size() > 1) fail(values_[1], "more follows the end of the JSON value");
  return values_.front();
}

const Json::Object& JsonFile::object(const Json& value, std::string_view what) const {
  if (value.object() == nullptr) fail(value, "{} must be an object, in {{ }}", what);
  return *value.object();
}

const Json::Array& JsonFile::array(const Json& value, std::string_view what) const {
  if (value.array() == nullptr) fail(value, "{} must be a list, in [ ]", what);
  return *value.array();
}

std::string JsonFile::text(const Json& value, std::string_view what) const {
  if (value.scalar() == nullptr) fail(value, "{} must be a text or a number", what);
  return value.spelling();
}

double JsonFile::number(const Json& value, std::string_view what) const {
  if (value.scalar() == nullptr) fail(value, "{} must be a number", what);
  const auto number = value.scalar()->number();
  if (!number) {
    fail(value, "{} must be a plain number such as 2500 or 0.97, not {}", what,
         quote(value.spelling()));
  }
  return *number;
}

const Json& JsonFile::member(const Json& object, std::string_view name) const {
  const Json* value = object.find(name);
  if (value == nullptr) fail(object, "'{}' is missing", name);
  return *value;
}

void JsonFile::allow_keys(const Json& object, const Strings& names) const {
  for (const auto& [name, value] : this->object(object, "this value")) {
    if (std::ranges::count(names, lower(name), lower) > 0) continue;
    const std::string hint = suggestion(name, names);
    fail(value, "unknown key {}{}", quote(name),
         hint.empty() ? "; the keys are " + join(names) : hint);
  }
}

void JsonFile::require_schema(const Json& object) const {
  const Json& schema = member(object, "schema");
  if (number(schema, "'schema'") != 1) {
    fail(schema, "schema {} is not one that this release reads (1); upgrade trainbench",
         schema.spelling());
  }
}

}  // namespace trainbench
