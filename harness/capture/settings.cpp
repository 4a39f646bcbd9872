#include "harness/capture/settings.h"

#include <re2/re2.h>

#include "base/error.h"
#include "harness/capture/reductions.h"

namespace trainbench {
namespace {

Strings words(std::string_view list) {
  Strings all = split(list, ',');
  std::erase(all, "");
  return all;
}

int64_t read_step(const std::string& text, int64_t least = 0) {
  const std::optional<int64_t> step = parse_integer(text);
  if (!step || *step < least)
    throw InputError("expected a whole number of at least {}, not {}", least, quote(text));
  return *step;
}

bool read_either(const std::string& text, const char* no, const char* yes) {
  if (lower(text) != no && lower(text) != yes)
    throw InputError("expected {} or {}, not {}", no, yes, quote(text));
  return lower(text) == yes;
}

Strings read_names(const std::string& text, const Strings& known, const char* what) {
  Strings names = words(lower(text));
  for (const std::string& name : names) {
    if (!includes(known, name))
      throw InputError("there is no {} {}; there are {}", what, quote(name), join(known));
  }
  return names;
}

// Commas separate patterns, except where they belong to one: in {1,2}, [,] or \,.
Strings read_patterns(const std::string& text) {
  Strings patterns(1);
  int depth = 0;
  char previous = 0;
  for (const char c : text) {
    if (previous != '\\') depth += (c == '{' || c == '[' ? 1 : 0) - (c == '}' || c == ']' ? 1 : 0);
    if (c == ',' && depth <= 0 && previous != '\\') {
      patterns.emplace_back();
    } else {
      patterns.back() += c;
    }
    previous = c;
  }
  for (std::string& pattern : patterns) {
    pattern = std::string(trim(pattern));
    if (const RE2 compiled(pattern, RE2::Quiet); !compiled.ok())
      throw InputError("{} is not a regular expression: {}", quote(pattern),
                       printable(compiled.error()));
  }
  std::erase(patterns, "");
  return patterns;
}

}  // namespace

Strings built_in_collections() {
  return words(
      "weights, biases, gradients, losses, optimizer_variables, buffers, inputs, all, default");
}

bool is_foreign_collection(const std::string& name) {
  return includes(words("metrics, outputs, layers, scalars, sm_metrics, searchable_scalars"), name);
}
bool is_foreign_parameter(const std::string& name) {
  return includes(words("export_tensorboard, tensorboard_dir, save_histogram, save_shape, dry_run"),
                  name);
}

void CaptureSettings::set(const std::string& name, const std::string& value) {
  if (name == "save_interval") {
    collection.interval = read_step(value, 1);
  } else if (name == "start_step") {
    collection.start_step = read_step(value);
  } else if (name == "end_step") {
    collection.end_step = read_step(value);
  } else if (name == "save_steps") {
    collection.steps.clear();
    for (const std::string& step : words(value)) collection.steps.insert(read_step(step));
  } else if (name == "include_workers") {
    collection.has_all_workers = read_either(value, "one", "all");
  } else if (name == "include_regex") {
    collection.patterns = read_patterns(value);
  } else if (name == "reductions") {
    collection.reductions = read_names(value, reduction_names(), "reduction");
  } else if (name == "save_raw_tensor") {
    collection.keeps_tensors = read_either(value, "false", "true");
  } else if (name == "save_all") {
    saves_all = read_either(value, "false", "true");
  } else if (name == "include_collections") {
    included = read_names(value, built_in_collections(), "collection");
  } else if (!is_foreign_parameter(name)) {
    throw InputError(
        "no such parameter{}",
        suggestion(
            name,
            words("save_interval, start_step, end_step, save_steps, include_workers, include_regex,"
                  "reductions, save_raw_tensor, save_all, include_collections")));
  }
}

void CaptureSettings::set(const CaptureParameters& parameters) {
  for (const auto& [name, value] : parameters) set(name, value);
}

}  // namespace trainbench
