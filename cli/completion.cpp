#include "cli/completion.h"

#include <algorithm>

#include "base/shipped.h"
#include "cli/measure/measuring.h"

namespace trainbench {
namespace {

Strings shipped(const char* kind) {
  Strings names;
  for (const auto& file : shipped_files(kind)) names.push_back(file.stem());
  return names;
}

// In "DIR|off", the word in capitals stands for a value and the other is one.
Strings values_for(const Command& command, const Option& option, const std::string& typed) {
  Strings values = split(option.value_name, '|');
  const bool is_open =
      std::erase_if(values, [](const std::string& value) { return value != lower(value); }) > 0;
  if (option.name == "MODEL") return model_names();
  if (option.name == "--thresholds") values = shipped("table");
  if (option.name == "FILE" && command.name == "suite") values = shipped("suite");
  // Listing a few words at once would hide the files that may go there too.
  return is_open && typed.empty() ? Strings{} : values;
}

// Where the words before the last have led.
struct Place {
  const Command* command;
  const Option* awaited = nullptr;
  int positionals = 0;

  void pass(const Command& program, const std::string& word) {
    const Command* inner = command->find_subcommand(word);
    if (awaited != nullptr) {
      awaited = nullptr;
    } else if (word == "--" || (word == "run" && positionals == 0 && command->name == "run")) {
      *this = {program.find_subcommand("run")};
    } else if (word.starts_with("--")) {
      const Option* option = command->find_option(word);
      if (option != nullptr && !option->value_name.empty()) awaited = option;
    } else if (inner != nullptr) {
      *this = {inner};
    } else {
      ++positionals;
    }
  }
};

Strings candidates(const Place& place, const std::string& typed) {
  const Command& command = *place.command;
  if (place.awaited != nullptr) return values_for(command, *place.awaited, typed);
  Strings found;
  if (const size_t equals = typed.find('=');
      typed.starts_with("--") && equals != std::string::npos) {
    const Option* option = command.find_option(typed.substr(0, equals));
    if (option != nullptr) found = values_for(command, *option, typed.substr(equals + 1));
    for (std::string& value : found) value.insert(0, typed, 0, equals + 1);
    return found;
  }
  int positional = 0;
  for (const Option& option : command.options) {
    if (option.name.starts_with("--")) {
      if (typed.starts_with('-')) found.push_back(option.name);
    } else if (!typed.starts_with('-') && positional++ == place.positionals) {
      found = values_for(command, option, typed);
    }
  }
  if (typed.starts_with('-')) found.emplace_back("--help");
  if (place.positionals > 0 || (typed.empty() && positional > 0)) return found;
  for (const Command& inner : command.subcommands) found.push_back(inner.name);
  return found;
}

}  // namespace

Strings complete(const Command& program, const Strings& words) {
  Place place{&program};
  for (size_t i = 0; i + 1 < words.size(); ++i) place.pass(program, words[i]);
  const std::string typed = words.empty() ? "" : words.back();
  Strings found = candidates(place, typed);
  std::erase_if(found, [&](const std::string& word) { return !word.starts_with(typed); });
  std::ranges::sort(found);
  return found;
}

}  // namespace trainbench
