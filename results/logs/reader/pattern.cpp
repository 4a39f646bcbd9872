#include "results/logs/reader/pattern.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "base/text/text.h"

namespace trainbench::logs {
namespace {

constexpr int kMostGroups = 16;

struct SlotName {
  std::string_view name;
  Slot slot;
  std::optional<ValueKind> kind;
};

constexpr auto kSlotNames = std::to_array<SlotName>({
    {"model", Slot::kWorkloadText},
    {"data", Slot::kWorkloadText},
    {"mode", Slot::kWorkloadText},
    {"device", Slot::kWorkloadText},
    {"optimizer", Slot::kWorkloadText},
    {"precision", Slot::kWorkloadText},
    {"batch_size", Slot::kWorkloadCount, ValueKind::kCount},
    {"epoch_size", Slot::kWorkloadCount, ValueKind::kCount},
    {"ranks", Slot::kWorkloadCount, ValueKind::kCount},
    {"nodes", Slot::kWorkloadCount, ValueKind::kCount},
    {"hardware", Slot::kHardware},
    {"date", Slot::kDate},
    {"epoch", Slot::kEpoch, ValueKind::kCount},
    {"in_epoch", Slot::kInEpoch, ValueKind::kCount},
    {"step", Slot::kStep, ValueKind::kCount},
    {"planned_epochs", Slot::kPlannedEpochs, ValueKind::kCount},
    {"rate", Slot::kRate, ValueKind::kNumber},
    {"total", Slot::kTotal, ValueKind::kNumber},
    {"epoch_seconds", Slot::kEpochSeconds, ValueKind::kSeconds},
    {"elapsed", Slot::kElapsed, ValueKind::kSeconds},
    {"mean_epoch_seconds", Slot::kMeanEpochSeconds, ValueKind::kSeconds},
    {"step_seconds", Slot::kStepSeconds, ValueKind::kSeconds},
    {"steps_in_epoch", Slot::kStepsInEpoch, ValueKind::kCount},
    {"train_seconds", Slot::kMetric, ValueKind::kSeconds},
});

}  // namespace

const Capture* Captures::find(std::string_view name) const {
  const auto found = std::ranges::find(rbegin(), rend(), name, &Capture::name);
  return found == rend() ? nullptr : &*found;
}

std::optional<double> Captures::number(std::string_view name) const {
  const Capture* capture = find(name);
  return capture != nullptr ? std::optional(capture->number) : std::nullopt;
}

std::string_view Captures::text(std::string_view name) const {
  const Capture* capture = find(name);
  return capture != nullptr ? capture->text : "";
}

std::optional<double> number_in(std::string_view text, ValueKind kind) {
  const LogValue value = read_value(text, kind);
  if (value.state == LogValue::State::kAmbiguous) refuse_ambiguous(text, value);
  return value.state == LogValue::State::kAbsent ? std::nullopt : std::optional(value.number);
}

LinePattern::LinePattern(std::string_view pattern) {
  // Any other brace is RE2's.
  static const RE2 next(R"((.*?)\{([a-z_][^}]*)\})");
  re2::StringPiece rest(pattern.begin(), pattern.size());
  std::string before;
  std::string placeholder;
  while (RE2::Consume(&rest, next, &before, &placeholder)) {
    expression_ += before;
    add_placeholder(placeholder);
  }
  expression_.append(rest.data(), rest.size());
}

void LinePattern::add_placeholder(std::string_view text) {
  const size_t name_end = std::min(text.find_first_of(" :="), text.size());
  Placeholder placeholder{.name = std::string(text.substr(0, name_end))};
  text.remove_prefix(name_end);
  if (text.starts_with(" as ")) {
    placeholder.unit = text.substr(4, text.find(':') - 4);
    text.remove_prefix(4 + placeholder.unit.size());
  }
  placeholder.exact = !text.empty();
  placeholder.kind = ValueKind::kNumber;
  if (const auto* known = std::ranges::find(kSlotNames, placeholder.name, &SlotName::name);
      known != kSlotNames.end()) {
    placeholder.slot = known->slot;
    placeholder.kind = known->kind;
  } else if (placeholder.name.starts_with('_')) {
    placeholder.slot = Slot::kOwn;
    if (placeholder.exact) placeholder.kind.reset();
  }
  std::string_view body = placeholder.exact ? text.substr(1) : R"(\S+)";
  if (text.starts_with('=')) placeholder.constant = std::exchange(body, "");
  const bool places_line = placeholder.slot == Slot::kEpoch || placeholder.slot == Slot::kInEpoch ||
                           placeholder.slot == Slot::kStep || placeholder.unit == "index";
  if (!placeholder.exact && (places_line || placeholder.slot == Slot::kStepsInEpoch)) {
    body = R"(\d+)";
    placeholder.exact = true;
  }
  expression_ += fmt::format("(?P<p{}>{})", placeholders_.size(), body);
  placeholders_.push_back(std::move(placeholder));
}

std::optional<double> LinePattern::value_of(const Placeholder& placeholder, std::string_view text) {
  const std::string& unit = placeholder.unit;
  if (unit.empty() && placeholder.name.ends_with("_accuracy")) {
    // Taken as a fraction, "50" would pass any limit.
    const auto printed = number_in(text);
    return printed > 1 ? scaled(*printed, 0.01) : number_in(text, ValueKind::kFraction);
  }
  const auto value = number_in(text, *placeholder.kind);
  if (!value || unit.empty()) return value;
  if (unit == "index") return *value + 1;
  if (unit == "error") return std::round((1 - *value) * 1e12) / 1e12;  // 1 - 0.7 is not 0.3.
  if (unit == "percent") return scaled(*value, 0.01);
  throw std::logic_error("a pattern has the unknown unit " + unit);
}

bool LinePattern::read(const Line& line, Captures& captures) {
  if (!compiled_) {
    compiled_ = std::make_shared<const RE2>(expression_, RE2::Latin1);
    if (!compiled_->ok() || compiled_->NumberOfCapturingGroups() >= kMostGroups) {
      throw std::logic_error("a format has the unusable pattern " + expression_);
    }
    for (const auto& [name, group] : compiled_->NamedCapturingGroups()) {
      placeholders_[std::stoul(name.substr(1))].group = group;
    }
  }
  std::array<re2::StringPiece, kMostGroups> groups;
  const int wanted = placeholders_.empty() ? 0 : placeholders_.back().group + 1;
  if (!compiled_->Match({line.lowered.begin(), line.lowered.size()}, 0, line.lowered.size(),
                        RE2::UNANCHORED, groups.data(), wanted)) {
    return false;
  }
  const size_t earlier = captures.size();
  for (const Placeholder& placeholder : placeholders_) {
    const re2::StringPiece& group = groups.at(placeholder.group);
    if (group.data() == nullptr) continue;
    const std::string_view text =
        !placeholder.constant.empty()
            ? placeholder.constant
            : line.raw.substr(group.data() - line.lowered.data(),
                              placeholder.exact ? group.size() : std::string_view::npos);
    const auto number = placeholder.kind ? value_of(placeholder, text) : 0;
    if (!number) {
      captures.resize(earlier);
      return false;
    }
    captures.push_back({placeholder.slot, placeholder.name, trim(text), *number});
  }
  return true;
}

}  // namespace trainbench::logs
