#include "harness/tuning_cache.h"

#include "base/digest.h"
#include "base/host.h"
#include "results/json.h"

namespace trainbench {

std::string to_text(const TunedChoices& choices, const std::string& key) {
  Json engines = Json::Object();
  for (const auto& [convolution, engine] : choices.engines.engines)
    engines.add(convolution, engine);
  Json json;
  json.add("schema", 1).add("key", key).add("fusion", name(choices.schedule.fusion));
  json.add("side_stream", choices.schedule.side_stream).add("engines", engines);
  json.add("rejected", choices.engines.rejected);
  return Json(json).add("checksum", digest(json.dump(-1))).dump() + "\n";
}

TunedChoices parse_choices(const std::string& name, const std::string& text,
                           const std::string& key) {
  const JsonFile file(name, text);
  const Json& root = file.root();
  const auto text_at = [&](const char* member) {
    return file.text(file.member(root, member), member);
  };
  TunedChoices choices{{.side_stream = text_at("side_stream") == "true"}};
  for (const Fusion fusion : {Fusion::kUnfused, Fusion::kKernels, Fusion::kSums, Fusion::kFull}) {
    if (text_at("fusion") == trainbench::name(fusion)) choices.schedule.fusion = fusion;
  }
  for (const auto& [convolution, engine] : file.object(file.member(root, "engines"), "engines")) {
    choices.engines.engines[convolution] = file.text(engine, "an engine");
  }
  for (const Json& line : file.array(file.member(root, "rejected"), "rejected")) {
    choices.engines.rejected.push_back(file.text(line, "a rejection"));
  }
  // Writing it out again checks the schema, the key and the checksum at once.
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
