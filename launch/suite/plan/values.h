// The kinds of value in a suite file. Each reader fails with the file, the line and the key.
#pragma once

#include <string>

#include "base/formats/json.h"
#include "base/text/text.h"

namespace trainbench {

class SuiteValue {
 public:
  SuiteValue(const JsonFile& file, const Json& json, std::string key)
      : file_(&file), json_(&json), key_(std::move(key)) {}

  [[nodiscard]] const Json& json() const { return *json_; }
  // "FILE:LINE".
  [[nodiscard]] std::string place() const;
  [[noreturn]] void fail(const std::string& cause) const;

  // An object's members. None may be null, which is how a template says that a variable was unset.
  [[nodiscard]] std::vector<std::pair<std::string, SuiteValue>> members() const;
  // Also fails unless this is an object.
  void allow_keys(const Strings& names) const;
  [[nodiscard]] std::optional<SuiteValue> find(const char* key) const;
  // A list's items; any other value is a list of one.
  [[nodiscard]] std::vector<SuiteValue> items() const;
  [[nodiscard]] std::vector<SuiteValue> items_not_empty() const;

  // An argument of a command, exactly as it is written.
  [[nodiscard]] std::string word() const;
  [[nodiscard]] Strings words() const;
  // Trimmed, and not empty.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] int count(int most) const;
  [[nodiscard]] double seconds() const;
  // "80%" gives 0.8.
  [[nodiscard]] double percentage() const;

  // Calls `read` with text(), and says where an InputError from it points.
  template <typename Reader>
  auto parsed(Reader read) const {
    const std::string spelled = text();
    try {
      return read(spelled);
    } catch (const InputError& error) {
      fail(error.what());
    }
  }

 private:
  const JsonFile* file_;
  const Json* json_;
  std::string key_;
};

}  // namespace trainbench
