#include "harness/capture/capture_plan.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/error.h"
#include "base/system/host.h"
#include "harness/capture/settings.h"

namespace trainbench {
namespace {

std::vector<Collection> choose_collections(const CaptureParameters& options,
                                           const CaptureConfiguration& configuration) {
  CaptureSettings asked;
  asked.set(options);
  CaptureSettings whole;
  whole.set(configuration.hook);
  whole.set(options);
  auto chosen = configuration.collections;
  if (!asked.included.empty())
    std::erase_if(chosen, [&](const auto& each) { return !includes(asked.included, each.name); });
  if (whole.saves_all && asked.included.empty()) whole.included.emplace_back("all");
  if (chosen.empty() && whole.included.empty()) whole.included.emplace_back("losses");
  if (!whole.collection.patterns.empty()) whole.included.emplace_back("default");
  for (const std::string& name : whole.included) {
    if (std::ranges::count(chosen, name, &CaptureConfiguration::Entry::name) == 0)
      chosen.push_back({name});
  }
  std::vector<Collection> collections;
  for (const auto& [name, parameters] : chosen) {
    CaptureSettings own = whole;
    if (name != "default") own.collection.patterns.clear();
    own.set(parameters);
    for (const auto& [key, value] : options) {
      if (key != "include_regex") own.set(key, value);
    }
    collections.push_back(own.collection);
    collections.back().name = name;
  }
  return collections;
}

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

std::optional<CapturePlan> plan_capture(const CaptureOptions& options, bool is_training) {
  if (options.folder == "off") return std::nullopt;
  const std::string path =
      options.config.empty() ? environment("SMDEBUG_CONFIG_FILE_PATH") : options.config;
  if (path.empty() && options.folder.empty() && options.parameters.empty()) return std::nullopt;
  const CaptureConfiguration configuration =
      path.empty() ? CaptureConfiguration() : read_capture_configuration(path, is_training);
  const std::string folder = options.folder.empty() ? configuration.folder : options.folder;
  if (folder.empty())
    throw InputError("say where captured tensors go: --capture DIR{}",
                     path.empty() ? "" : ", or LocalPath in " + path);
  return CapturePlan{folder, choose_collections(options.parameters, configuration),
                     configuration.notes};
}

}  // namespace trainbench
