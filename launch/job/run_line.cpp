#include "launch/job/run_line.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace trainbench {

const RunOption* RunLine::find(std::string_view name) const {
  const auto found = std::ranges::find(options, name, &RunOption::name);
  return found != options.end() ? &*found : nullptr;
}

std::string RunLine::value(std::string_view name) const {
  const RunOption* option = find(name);
  return option == nullptr || option->values.empty() ? "" : option->values.front();
}

Strings& RunLine::values(std::string_view name) {
  const auto found = std::ranges::find(options, name, &RunOption::name);
  if (found == options.end()) throw InputError("run has no option {}", quote(name));
  return found->values;
}

Strings RunLine::take(std::string_view name) { return std::exchange(values(name), {}); }

void RunLine::set_default(std::string_view name, const std::string& value) {
  if (values(name).empty() && !value.empty()) values(name) = {value};
}

Strings RunLine::words() const {
  Strings words{"run", model};
  for (const RunOption& option : options) {
    for (const std::string& value : option.values) {
      // mpirun and srun look for their own options, and for ":", even after the program's name.
      const bool joined = value == ":" || (value.starts_with('-') && value != "-");
      words.push_back(joined ? option.name + "=" + value : option.name);
      if (!joined && !option.is_flag) words.push_back(value);
    }
  }
  return words;
}

}  // namespace trainbench
