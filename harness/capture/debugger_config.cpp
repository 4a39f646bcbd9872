// Reads SageMaker Debugger's JSON configuration.
#include "base/formats/json.h"
#include "harness/capture/settings.h"

namespace trainbench {
namespace {

constexpr size_t kMaxBytes = 1 << 20;

class Reader {
 public:
  Reader(const JsonFile& file, bool is_training)
      : file_(file), mode_(is_training ? "train." : "eval.") {
    const Json& root = file.root();
    file.allow_keys(root, {"LocalPath", "S3OutputPath", "S3Path", "HookParameters",
                           "CollectionConfigurations"});
    if (const Json* local = root.find("LocalPath"))
      result.folder = file.text(*local, "'LocalPath'");
    result.hook = read_parameters(root.find("HookParameters"));
    if (const Json* list = root.find("CollectionConfigurations")) {
      for (const Json& entry : file.array(*list, "'CollectionConfigurations'"))
        read_collection(entry);
    }
  }

  CaptureConfiguration result;

 private:
  [[nodiscard]] std::string value_of(const Json& value) const {
    if (value.scalar() != nullptr) return std::string(trim(value.spelling()));
    Strings items;
    for (const Json& item : file_.array(value, "a parameter that is no number or text"))
      items.push_back(value_of(item));
    return join(items, ",");
  }

  // Those for this run's mode come last, and so win.
  CaptureParameters read_parameters(const Json* object) {
    CaptureParameters general;
    CaptureParameters for_mode;
    if (object == nullptr) return general;
    for (const auto& [key, value] : file_.object(*object, "a set of parameters")) {
      if (value.is_null()) continue;
      const std::string prefix = lower(key.substr(0, key.find('.') + 1));
      const bool has_mode = includes({"train.", "eval.", "predict.", "global."}, prefix);
      const std::string name = lower(has_mode ? key.substr(prefix.size()) : key);
      const std::string text = value_of(value);
      try {
        CaptureSettings().set(name, text);
      } catch (const InputError& error) {
        file_.fail(value, "{}: {}", quote(key), error.what());
      }
      if (is_foreign_parameter(name))
        result.notes.push_back(fmt::format("{}: '{}' has no effect", file_.name(), name));
      if (!has_mode || prefix == "global.") general.emplace_back(name, text);
      if (prefix == mode_) for_mode.emplace_back(name, text);
    }
    general.insert(general.end(), for_mode.begin(), for_mode.end());
    return general;
  }

  void read_collection(const Json& entry) {
    file_.allow_keys(entry, {"CollectionName", "CollectionParameters"});
    const std::string name =
        lower(trim(file_.text(file_.member(entry, "CollectionName"), "'CollectionName'")));
    const CaptureParameters parameters = read_parameters(entry.find("CollectionParameters"));
    CaptureSettings own;
    own.set(parameters);
    if (includes(built_in_collections(), name) || !own.collection.patterns.empty()) {
      result.collections.push_back({name, parameters});
    } else if (is_foreign_collection(name)) {
      result.notes.push_back(
          fmt::format("{}: trainbench has no '{}' to capture", file_.name(), name));
    } else {
      file_.fail(entry, "the collection {} is not built in, and has no include_regex{}",
                 quote(name), suggestion(name, built_in_collections()));
    }
  }

  const JsonFile& file_;
  std::string mode_;
};

}  // namespace

CaptureConfiguration read_capture_configuration(const std::string& path, bool is_training) {
  const JsonFile file = JsonFile::read(path, kMaxBytes);
  return Reader(file, is_training).result;
}

}  // namespace trainbench
