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
  const JsonFile file(name, text);
  const Json& root = file.root();
  const auto text_at = [&](const char* member) {
    return file.text(file.member(root, member), member);
  };
  if (text_at("schema") != std::to_string(kCacheSchema))
    file.fail(root, "another release wrote it");
  TunedChoices choices{{.side_stream = text_at("side_stream") == "true"}};
  for (const Fusion fusion : {Fusion::kUnfused, Fusion::kKernels, Fusion::kSums, Fusion::kFull}) {
    if (text_at("fusion") == trainbench::name(fusion)) choices.schedule.fusion = fusion;
  }
  for (const auto& [form, why] : file.object(file.member(root, "fallbacks"), "fallbacks")) {
    choices.schedule.fallbacks[form] = file.text(why, "a reason");
  }
  for (const auto& [convolution, engine] : file.object(file.member(root, "engines"), "engines")) {
    choices.engines.engines[convolution] = file.text(engine, "an engine");
  }
  for (const Json& line : file.array(file.member(root, "rejected"), "rejected")) {
    choices.engines.rejected.push_back(file.text(line, "a rejection"));
  }
  for (const Json& engine : file.array(file.member(root, "faulty"), "faulty")) {
    choices.engines.faulty.insert(file.text(engine, "an engine"));
  }
  // Writing it out again checks the key and the checksum at once.
  if (to_text(choices, key) != text) file.fail(root, "it does not match its checksum or this run");
  return choices;
}

std::filesystem::path tuning_cache_path(std::string folder, const std::string& key) {
  if (folder.empty()) folder = environment("TRAINBENCH_TUNING_CACHE");
  if (folder.empty()) {
    std::string cache = environment("XDG_CACHE_HOME");
    if (cache.empty() && !environment("HOME").empty()) cache = environment("HOME") + "/.cache";
    folder = cache.empty() ? "off" : cache + "/trainbench/tuning";
  }
  if (folder == "off") return {};
  return std::filesystem::path(folder) / fmt::format("{:08x}.json", digest(key));
}

}  // namespace trainbench
