// The words of one `trainbench run`, as options that can be read and changed on their way to a job.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/text/text.h"

namespace trainbench {

struct RunOption {
  std::string name;  // "--batch-size".
  bool is_flag = false;
  bool is_repeatable = false;
  bool is_path = false;
  Strings values;  // Empty unless given; a flag that is given has one.
};

struct RunLine {
  std::string model;
  std::vector<RunOption> options;  // All that `run` has, given or not.

  [[nodiscard]] const RunOption* find(std::string_view name) const;
  // Empty unless given.
  [[nodiscard]] std::string value(std::string_view name) const;

  // Each of these throws InputError if `run` has no such option.
  Strings& values(std::string_view name);
  Strings take(std::string_view name);
  // Does nothing if the option is given, or if `value` is empty.
  void set_default(std::string_view name, const std::string& value);

  // "run", the model, and the options that are given.
  [[nodiscard]] Strings words() const;
};

}  // namespace trainbench
