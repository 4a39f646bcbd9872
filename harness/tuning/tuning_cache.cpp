#include "harness/tuning/tuning_cache.h"

#include <nlohmann/json.hpp>

#include "base/digest.h"
#include "base/formats/json.h"
#include "base/system/host.h"

namespace trainbench {

// Rises whenever older choices can no longer be trusted. A file of another schema is rebuilt.
constexpr int kCacheSchema = 2;

std::string to_text(const TunedChoices& choices, const std::string& key) {
  const EngineChoices& engines = choices.engines;
  JsonOut json{{"schema", kCacheSchema},
               {"key", key},
               {"fusion", name(choices.schedule.fusion)},
               {"side_stream", choices.schedule.side_stream},
               {"fallbacks", choices.schedule.fallbacks},
               {"engines", engines.engines},
               {"rejected", engines.rejected},
               {"faulty", engines.faulty}};
  json.push_back({"checksum", digest(json_text(json, -1))});
  return json_text(json) + "\n";
}

TunedChoices parse_choices(const std::string& name, const std::string& text,
                           const std::string& key) {
  TunedChoices choices;
  try {
    const auto json = nlohmann::json::parse(text);
    if (json.at("schema") != kCacheSchema) throw InputError("{}: another release wrote it", name);
    for (const Fusion fusion : {Fusion::kUnfused, Fusion::kKernels, Fusion::kSums, Fusion::kFull}) {
      if (json.at("fusion") == std::string(trainbench::name(fusion)))
        choices.schedule.fusion = fusion;
    }
    json.at("side_stream").get_to(choices.schedule.side_stream);
    json.at("fallbacks").get_to(choices.schedule.fallbacks);
    choices.engines = {json.at("engines"), json.at("rejected"), json.at("faulty")};
  } catch (const nlohmann::json::exception&) {
    throw InputError("{}: it is damaged", name);
  }
  // Writing it out again checks the key and the checksum at once.
  if (to_text(choices, key) != text)
    throw InputError("{}: it does not match its checksum or this run", name);
  return choices;
}

std::filesystem::path tuning_cache_path(std::string folder, const std::string& key) {
  if (folder.empty()) folder = environment("TRAINBENCH_TUNING_CACHE");
  if (folder.empty() && !cache_home().empty()) folder = cache_home() / "trainbench/tuning";
  if (folder.empty() || folder == "off") return {};
  return std::filesystem::path(folder) / fmt::format("{:08x}.json", digest(key));
}

}  // namespace trainbench
