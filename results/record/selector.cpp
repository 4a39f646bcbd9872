#include "results/record/selector.h"

#include <algorithm>

#include "base/error.h"
#include "base/text/version.h"
#include "results/record/container_image.h"

namespace trainbench {
namespace {

const Scalar* find_field(const Record& record, std::string_view key) {
  if (key == "hardware") return record.hardware.find("name");
  if (key == "instance_type") return record.hardware.find(key);
  const size_t dot = key.find('.');
  if (dot != std::string_view::npos) {
    const std::string_view name = key.substr(0, dot);
    return includes(known_sections(), name) ? record.section(name).find(key.substr(dot + 1))
                                            : nullptr;
  }
  for (const Fields* section : {&record.workload, &record.settings, &record.build}) {
    if (const Scalar* value = section->find(key)) return value;
  }
  return nullptr;
}

std::string normal_value(std::string_view key, std::string_view value) {
  if (key.ends_with("instance_type")) return normal_instance_type(value);
  const std::string text = lower(trim(value));
  return (key == "device" || key == "workload.device") && text == "gpu" ? "cuda" : text;
}

bool accepts(std::string_view key, const std::string& wanted, const Scalar& value) {
  if (wildcard_match(normal_value(key, wanted), normal_value(key, value.text()))) return true;
  if (!std::holds_alternative<std::string>(value.value())) {
    return value.number() && value.number() == parse_real(wanted);
  }
  // As versions 2.6 is 2.6.0 and 4 is 4.0, while 12.10 is not 12.1.
  const auto version = Version::parse(wanted);
  return version && version == Version::parse(value.text());
}

}  // namespace

std::optional<Scalar> field_of(const Record& record, std::string_view key) {
  if (key == "series") return record.series;
  if (key == "group") return record.group;
  const Scalar* value = find_field(record, key);
  if (value == nullptr || value->canonical().empty()) return std::nullopt;
  if (key.ends_with("model") && value->canonical() == kUnknownModel) return std::nullopt;
  return *value;
}

const Strings& known_keys() {
  static const Strings keys = split(
      "engine, revision, model, mode, device, precision, batch_size, data, nodes, ranks,"
      "image_size, classes, optimizer, epoch_size, fuse, graph, comm, threads, profile, capture,"
      "image_channels, image_width, cpu_conv, fusion, tune, allreduce_16bit, min_bytes, max_bytes,"
      "image, digest, framework, version, processor, cuda, python, commit, hardware,"
      "instance_type, series, group, factor, label_smoothing, target_accuracy",
      ',');
  return keys;
}

const Strings& known_sections() {
  static const Strings names{"labels",   "workload",  "settings",   "build",
                             "hardware", "libraries", "environment"};
  return names;
}

Selector Selector::parse(std::string_view text) {
  Selector selector;
  for (const std::string& term : split(text, ',')) {
    const size_t equals = term.find('=');
    if (equals == 0 || equals == std::string::npos || equals + 1 == term.size()) {
      throw InputError("expected KEY=VALUE, not {}", quote(term));
    }
    selector.conditions.push_back(
        {.key = lower(trim(term.substr(0, equals))), .alternatives = {term.substr(equals + 1)}});
  }
  return selector;
}

Selector::Match Selector::match(const Record& record) const {
  Match result;
  for (const Condition& condition : conditions) {
    const std::optional<Scalar> value = field_of(record, condition.key);
    if (!value) {
      result.missing.push_back(condition.key);
    } else if (std::ranges::none_of(condition.alternatives, [&](const std::string& wanted) {
                 return accepts(condition.key, wanted, *value);
               })) {
      result.mismatch = fmt::format("{} is {}, not {}", condition.key, quote(value->text()),
                                    join(condition.alternatives, " or "));
      break;
    }
  }
  return result;
}

std::string Selector::text() const {
  Strings terms;
  for (const auto& [key, alternatives, line] : conditions) {
    terms.push_back(fmt::format("{}={}", key, join(alternatives, "|")));
  }
  return join(terms, ",");
}

std::string describe(const Record& record) {
  const auto field = [&](const char* name) { return text_of(record.workload, name); };
  Strings words{field("model"), field("mode"), field("device"), field("precision"), field("data")};
  std::erase_if(words, [](const std::string& word) {
    return word.empty() || word == "train" || word == "synthetic";
  });
  Strings parts{join(words, " ")};
  if (!includes({"", "trainbench"}, field("engine"))) parts[0] += " (" + field("engine") + ")";
  if (!field("batch_size").empty()) parts.push_back("batch " + field("batch_size"));
  if (!includes({"", "1"}, field("nodes"))) parts.push_back(field("nodes") + " nodes");
  if (!includes({"", "1"}, field("ranks"))) parts.push_back(field("ranks") + " ranks");
  parts.push_back(text_of(record.hardware, "instance_type"));
  parts.push_back(record.series);
  std::erase(parts, "");
  return join(parts);
}

}  // namespace trainbench
