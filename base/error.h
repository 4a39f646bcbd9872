// The two kinds of failure, which `main` turns into exit statuses.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace trainbench {

// Bad usage or input (status 2). The message is one line naming the file or option and the cause.
class InputError : public std::runtime_error {
 public:
  template <typename... Args>
  explicit InputError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// The run or the machine broke (status 3). `code` becomes the code of the record's problem.
class RunError : public std::runtime_error {
 public:
  template <typename... Args>
  RunError(const std::string& code, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)), code_(code) {}

  [[nodiscard]] const char* code() const { return code_.what(); }

 private:
  std::runtime_error code_;  // Not a string: copying an exception must not throw.
};

inline constexpr const char* kBadInput = "bad_input";

// The code of the record's problem, for any exception.
inline std::string code_of(const std::exception& error) {
  if (const auto* failure = dynamic_cast<const RunError*>(&error)) return failure->code();
  return dynamic_cast<const InputError*>(&error) != nullptr ? kBadInput : "internal_error";
}

}  // namespace trainbench
