#include "launch/sagemaker/hyperparameters.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/formats/json.h"
#include "base/text/time.h"

namespace trainbench {
namespace {

constexpr size_t kMaxFileBytes = size_t{1} << 20;
constexpr int kMostRanksPerHost = 1024;

std::string key_of(const RunOption& option) {
  std::string key = option.name.substr(2);
  std::ranges::replace(key, '-', '_');
  return key;
}

// "batch_size", for "--Batch-Size" too.
std::string normal_key(std::string_view name) {
  std::string key = lower(trim(name));
  std::ranges::replace(key, '-', '_');
  return key.starts_with("__") ? key.substr(2) : key;
}

bool looks_encoded(std::string_view text, bool may_be_list) {
  return text == "null" || text.starts_with('"') ||
         (may_be_list && (text.starts_with('[') || text.starts_with('{')));
}

class Reader {
 public:
  Reader(const JsonFile& file, const RunLine& empty) : file_(file), result_{.run = empty} {}

  Hyperparameters read() {
    for (const auto& [name, value] : file_.object(file_.root(), "the file")) {
      const std::string key = normal_key(name);
      // Those are SageMaker's own, and its tuner's.
      const bool is_foreign = key.starts_with("sagemaker_") || key.starts_with("_tuning_");
      if (is_foreign && key != kRanksHyperparameter) continue;
      if (includes(keys_, key)) file_.fail(value, "{} is given more than once", quote(name));
      keys_.push_back(key);
      read_member(key, value);
    }
    return result_;
  }

 private:
  void read_member(const std::string& key, const Json& value) {
    std::vector<RunOption>& options = result_.run.options;
    const auto option = std::ranges::find(options, key, key_of);
    const bool is_option = option != options.end();
    if (!is_option) require_own_key(key, value);
    const Strings texts = texts_of(key, value, is_option && option->is_repeatable);
    if (texts.empty()) return;
    if (is_option) {
      if (!option->is_flag || is_true(key, value, texts.front())) option->values = texts;
      if (option->is_flag && !option->values.empty()) option->values = {"true"};
    } else if (key == "model") {
      result_.run.model = texts.front();
    } else if (key == kRanksHyperparameter) {
      const int64_t count = parse_integer(texts.front()).value_or(0);
      if (count < 1 || count > kMostRanksPerHost) {
        file_.fail(value, "{} must be from 1 to {}, not {}", key, kMostRanksPerHost,
                   quote(texts.front()));
      }
      result_.ranks_per_host = count;
    } else {
      result_.join_seconds = parse_duration(texts.front()).value_or(0);
      if (result_.join_seconds <= 0) {
        file_.fail(value, "{} must be a time such as 10m, not {}", key, quote(texts.front()));
      }
    }
  }

  void require_own_key(const std::string& key, const Json& at) const {
    Strings keys{"model", "join_timeout", kRanksHyperparameter};
    if (includes(keys, key)) return;
    for (const RunOption& option : result_.run.options) keys.push_back(key_of(option));
    file_.fail(at, "unknown hyperparameter {}{}", quote(key), suggestion(key, keys));
  }

  [[nodiscard]] bool is_true(const std::string& key, const Json& at,
                             const std::string& text) const {
    if (includes({"true", "1", "yes", "on"}, lower(trim(text)))) return true;
    if (includes({"false", "0", "no", "off"}, lower(trim(text)))) return false;
    file_.fail(at, "{} must be true or false, not {}", key, quote(text));
  }

  // The SDK's framework estimators send JSON inside each text; its plain one sends Python's str().
  [[nodiscard]] Json decoded(const std::string& key, const Json& value, bool may_be_list) const {
    std::string text = value.spelling();
    if (!looks_encoded(text, may_be_list)) return value;
    if (text.find('"') == std::string::npos) std::ranges::replace(text, '\'', '"');
    try {
      return JsonFile(key, text).root();
    } catch (const InputError&) {
      file_.fail(value, "{} starts like JSON but is not: {}", key, quote(value.spelling()));
    }
  }

  [[nodiscard]] Strings texts_of(const std::string& key, const Json& given,
                                 bool may_be_list) const {
    const Json value = decoded(key, given, may_be_list);
    const auto text = [&](const Json& item) {
      if (item.scalar() == nullptr) file_.fail(given, "{} must be a text or a number", key);
      return item.spelling();
    };
    Strings texts;
    if (may_be_list && value.array() != nullptr) {
      for (const Json& item : *value.array()) texts.push_back(text(item));
    } else if (may_be_list && value.object() != nullptr) {
      for (const auto& [name, item] : *value.object()) texts.push_back(name + "=" + text(item));
    } else if (!value.is_null()) {
      texts.push_back(text(value));
    }
    return texts;
  }

  const JsonFile& file_;
  Hyperparameters result_;
  Strings keys_;
};

}  // namespace

bool is_input(const RunOption& option) {
  return includes({"--data", "--weights", "--thresholds", "--capture-config"}, option.name);
}

Fields to_hyperparameters(const RunLine& run) {
  Fields fields{{"model", run.model}};
  for (const RunOption& option : run.options) {
    if (option.values.empty()) continue;
    const std::string& first = option.values.front();
    Scalar& value = fields[key_of(option)];
    if (option.is_flag) {
      value = "true";
    } else if (option.values.size() > 1) {
      value = json_text(option.values, -1);
    } else {
      const bool is_plain =
          !looks_encoded(first, option.is_repeatable) && printable(first) == first;
      value = is_plain ? first : json_text(first, -1);
    }
  }
  return fields;
}

Hyperparameters read_hyperparameters(const std::filesystem::path& path, const RunLine& empty) {
  if (!std::filesystem::exists(path)) return {.run = empty};
  const JsonFile file = JsonFile::read(path, kMaxFileBytes);
  return Reader(file, empty).read();
}

}  // namespace trainbench
