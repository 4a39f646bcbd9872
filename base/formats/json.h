// JSON is read into a tree that remembers lines and spellings, and written with nlohmann/json.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/formats/fields.h"

namespace trainbench {

class Json {
 public:
  struct Member;
  using Array = std::vector<Json>;
  using Object = std::vector<Member>;

  Json();  // null
  Json(Scalar scalar);
  Json(Array items);
  Json(Object members);
  // Defined out of line: every user would otherwise compile the whole recursive variant.
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  // Each is null if the value is of another kind.
  [[nodiscard]] const Scalar* scalar() const { return std::get_if<Scalar>(&value_); }
  [[nodiscard]] const Array* array() const { return std::get_if<Array>(&value_); }
  [[nodiscard]] const Object* object() const { return std::get_if<Object>(&value_); }
  [[nodiscard]] bool is_null() const { return value_.index() == 0; }

  // The member of that name, in any letter case; null if it is absent or its value is null.
  [[nodiscard]] const Json* find(std::string_view name) const;

  [[nodiscard]] int line() const { return line_; }
  // A number as it was spelled, so that the version 2.10 does not become 2.1; else Scalar::text().
  [[nodiscard]] std::string spelling() const;

 private:
  friend class JsonBuilder;
  friend class JsonFile;
  std::variant<std::monostate, Scalar, Array, Object> value_;
  std::string spelling_;
  int line_ = 0;
};

struct Json::Member {
  std::string name;
  Json value;
};

// The values of one file, and the errors that point into it.
class JsonFile {
 public:
  static constexpr size_t kMaxDepth = 32;
  static constexpr size_t kMaxMembers = 1000;

  // Takes comments, trailing commas, Python's NaN and Infinity, and several values in a row.
  // Refuses a key that an object has twice, in any letter case.
  JsonFile(std::string name, std::string_view text);
  // From a file in any form that TextStream reads.
  static JsonFile read(const std::filesystem::path& path, size_t limit_bytes);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Json::Array& values() const { return values_; }
  // For a file that must hold exactly one value.
  [[nodiscard]] const Json& root() const;

  template <typename... Args>
  [[noreturn]] void fail(const Json& at, fmt::format_string<Args...> format, Args&&... args) const {
    throw InputError("{}:{}: {}", name_, at.line(),
                     fmt::format(format, std::forward<Args>(args)...));
  }

  // Each fails, calling the value `what`, if it is of another kind.
  [[nodiscard]] const Json::Object& object(const Json& value, std::string_view what) const;
  [[nodiscard]] const Json::Array& array(const Json& value, std::string_view what) const;
  [[nodiscard]] std::string text(const Json& value, std::string_view what) const;
  [[nodiscard]] double number(const Json& value, std::string_view what) const;
  [[nodiscard]] const Json& member(const Json& object, std::string_view name) const;
  // Fails on any other key, suggesting the nearest.
  void allow_keys(const Json& object, const std::vector<std::string>& names) const;
  // Fails unless `schema` is one that this release reads.
  void require_schema(const Json& object) const;

 private:
  std::string name_;
  Json::Array values_;
};

// To build one, include <nlohmann/json.hpp> in the source file.
using JsonOut = nlohmann::ordered_json;

// The library finds these by their name.
void to_json(JsonOut& out, const Scalar& value);
void to_json(JsonOut& out, const Fields& fields);
void to_json(JsonOut& out, const Json& value);
JsonOut or_null(const std::optional<Scalar>& value);

// One line if `indent` is negative. A number that is not finite becomes null, and a byte that is
// not UTF-8 becomes U+FFFD.
std::string json_text(const JsonOut& value, int indent = 2);

}  // namespace trainbench
