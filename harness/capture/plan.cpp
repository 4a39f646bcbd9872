#include "harness/capture/plan.h"

#include <re2/re2.h>

#include <algorithm>
#include <cstdlib>

#include "harness/capture/reductions.h"
#include "results/json.h"
#include "results/text_stream.h"

namespace trainbench {
namespace {

constexpr size_t kMaxConfigBytes = 1 << 20;

using Parameters = std::vector<std::pair<std::string, std::string>>;

Strings words(std::string_view list) {
  Strings all = split(list, ',');
  std::erase(all, "");
  return all;
}

Strings built_in_collections() {
  return words(
      "weights, biases, gradients, losses, optimizer_variables, buffers, inputs, all, default");
}

// What a configuration that also serves another framework may hold, and trainbench has no use for.
bool is_foreign_collection(const std::string& name) {
  return includes(words("metrics, outputs, layers, scalars, sm_metrics, searchable_scalars"), name);
}
bool is_foreign_parameter(const std::string& name) {
  return includes(words("export_tensorboard, tensorboard_dir, save_histogram, save_shape, dry_run"),
                  name);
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

// Commas part patterns, except where they belong to one: in {1,2}, [,] or \,.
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

// The settings of the whole run, which each collection's own then override.
struct Hook {
  Collection defaults;
  Strings collections;
  bool saves_all = false;

  void set(const std::string& name, const std::string& value) {
    if (name == "save_interval") {
      defaults.interval = read_step(value, 1);
    } else if (name == "start_step") {
      defaults.start_step = read_step(value);
    } else if (name == "end_step") {
      defaults.end_step = read_step(value);
    } else if (name == "save_steps") {
      defaults.steps.clear();
      for (const std::string& step : words(value)) defaults.steps.insert(read_step(step));
    } else if (name == "include_workers") {
      defaults.has_all_workers = read_either(value, "one", "all");
    } else if (name == "include_regex") {
      defaults.patterns = read_patterns(value);
    } else if (name == "reductions") {
      defaults.reductions = read_names(value, reduction_names(), "reduction");
    } else if (name == "save_raw_tensor") {
      defaults.keeps_tensors = read_either(value, "false", "true");
    } else if (name == "save_all") {
      saves_all = read_either(value, "false", "true");
    } else if (name == "include_collections") {
      collections = read_names(value, built_in_collections(), "collection");
    } else if (!is_foreign_parameter(name)) {
      throw InputError(
          "no such parameter{}",
          suggestion(
              name,
              words(
                  "save_interval, start_step, end_step, save_steps, include_workers, include_regex,"
                  "reductions, save_raw_tensor, save_all, include_collections")));
    }
  }
  void set(const Parameters& parameters) {
    for (const auto& [name, value] : parameters) set(name, value);
  }
};

class Configuration {
 public:
  Configuration(const std::string& path, bool is_training)
      : mode_(is_training ? "train." : "eval.") {
    if (path.empty()) return;
    TextStream stream(path);
    const JsonFile file(stream.name(), read_text(stream, kMaxConfigBytes));
    const Json& root = file.root();
    file.allow_keys(root, {"LocalPath", "S3OutputPath", "S3Path", "HookParameters",
                           "CollectionConfigurations"});
    if (const Json* local = root.find("LocalPath")) folder = file.text(*local, "'LocalPath'");
    hook = read_parameters(file, root.find("HookParameters"));
    if (const Json* list = root.find("CollectionConfigurations")) {
      for (const Json& entry : file.array(*list, "'CollectionConfigurations'"))
        read_collection(file, entry);
    }
  }

  std::string folder;
  Parameters hook;
  std::vector<std::pair<std::string, Parameters>> collections;
  Strings notes;

 private:
  static std::string value_of(const JsonFile& file, const Json& value) {
    if (value.scalar() != nullptr) return std::string(trim(value.spelling()));
    Strings items;
    for (const Json& item : file.array(value, "a parameter that is no number or text"))
      items.push_back(value_of(file, item));
    return join(items, ",");
  }

  // Those for this run's mode come last, and so win.
  Parameters read_parameters(const JsonFile& file, const Json* object) {
    Parameters general;
    Parameters for_mode;
    if (object == nullptr) return general;
    for (const auto& [key, value] : file.object(*object, "a set of parameters")) {
      if (value.is_null()) continue;
      const std::string prefix = lower(key.substr(0, key.find('.') + 1));
      const bool has_mode = includes({"train.", "eval.", "predict.", "global."}, prefix);
      const std::string name = lower(has_mode ? key.substr(prefix.size()) : key);
      const std::string text = value_of(file, value);
      try {
        Hook().set(name, text);
      } catch (const InputError& error) {
        file.fail(value, "{}: {}", quote(key), error.what());
      }
      if (is_foreign_parameter(name))
        notes.push_back(fmt::format("{}: '{}' has no effect", file.name(), name));
      if (!has_mode || prefix == "global.") general.emplace_back(name, text);
      if (prefix == mode_) for_mode.emplace_back(name, text);
    }
    general.insert(general.end(), for_mode.begin(), for_mode.end());
    return general;
  }

  void read_collection(const JsonFile& file, const Json& entry) {
    file.allow_keys(entry, {"CollectionName", "CollectionParameters"});
    const std::string name =
        lower(trim(file.text(file.member(entry, "CollectionName"), "'CollectionName'")));
    const Parameters parameters = read_parameters(file, entry.find("CollectionParameters"));
    Hook own;
    own.set(parameters);
    if (includes(built_in_collections(), name) || !own.defaults.patterns.empty()) {
      collections.emplace_back(name, parameters);
    } else if (is_foreign_collection(name)) {
      notes.push_back(fmt::format("{}: trainbench has no '{}' to capture", file.name(), name));
    } else {
      file.fail(entry, "the collection {} is not built in, and has no include_regex{}", quote(name),
                suggestion(name, built_in_collections()));
    }
  }

  std::string mode_;
};

}  // namespace

bool Collection::holds(const std::string& tensor, std::string_view kind) const {
  return name == kind || name == "all" ||
         std::ranges::any_of(patterns, [&](const std::string& pattern) {
           return RE2::PartialMatch(tensor, pattern);
         });
}

bool Collection::saves(int64_t step, int rank) const {
  if (rank != 0 && !has_all_workers) return false;
  return steps.contains(step) || (step % interval == 0 && step >= start_step && step < end_step);
}

void check_capture_parameter(const std::string& name, const std::string& value) {
  Hook().set(name, value);
}

std::optional<CapturePlan> plan_capture(const CaptureOptions& options, bool is_training) {
  if (options.folder == "off") return std::nullopt;
  const char* variable = std::getenv("SMDEBUG_CONFIG_FILE_PATH");
  const std::string path =
      options.config.empty() && variable != nullptr ? variable : options.config;
  if (path.empty() && options.folder.empty() && options.parameters.empty()) return std::nullopt;
  Configuration configuration(path, is_training);
  CapturePlan plan{
      options.folder.empty() ? configuration.folder : options.folder, {}, configuration.notes};
  if (plan.folder.empty())
    throw InputError("say where captured tensors go: --capture DIR{}",
                     path.empty() ? "" : ", or LocalPath in " + path);

  Hook asked;
  asked.set(options.parameters);
  Hook whole;
  whole.set(configuration.hook);
  whole.set(options.parameters);
  auto& chosen = configuration.collections;
  if (!asked.collections.empty())
    std::erase_if(chosen,
                  [&](const auto& each) { return !includes(asked.collections, each.first); });
  if (whole.saves_all) whole.collections.emplace_back("all");
  if (chosen.empty() && whole.collections.empty()) whole.collections.emplace_back("losses");
  if (!whole.defaults.patterns.empty()) whole.collections.emplace_back("default");
  for (const std::string& name : whole.collections) {
    if (std::ranges::count(chosen, name,
                           &decltype(Configuration::collections)::value_type::first) == 0)
      chosen.emplace_back(name, Parameters{});
  }
  for (const auto& [name, parameters] : chosen) {
    Hook own = whole;
    if (name != "default") own.defaults.patterns.clear();
    own.set(parameters);
    for (const auto& [key, value] : options.parameters) {
      if (key != "include_regex") own.set(key, value);
    }
    own.defaults.name = name;
    plan.collections.push_back(own.defaults);
  }
  return plan;
}

}  // namespace trainbench
