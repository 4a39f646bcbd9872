#include "launch/suite/plan/values.h"

#include <cmath>

#include "base/text/time.h"

namespace trainbench {

std::string SuiteValue::place() const { return fmt::format("{}:{}", file_->name(), json_->line()); }

void SuiteValue::fail(const std::string& cause) const {
  throw InputError("{}: {}{}", place(), key_.empty() ? "" : quote(key_) + ": ", cause);
}

std::vector<std::pair<std::string, SuiteValue>> SuiteValue::members() const {
  if (json_->object() == nullptr) fail("expected an object, in { }");
  std::vector<std::pair<std::string, SuiteValue>> all;
  for (const auto& [name, value] : *json_->object()) {
    all.emplace_back(name, SuiteValue(*file_, value, name));
    if (value.is_null()) all.back().second.fail("it is null");
  }
  return all;
}

void SuiteValue::allow_keys(const Strings& names) const {
  if (!members().empty()) file_->allow_keys(*json_, names);
}

std::optional<SuiteValue> SuiteValue::find(const char* key) const {
  const Json* member = json_->find(key);
  return member != nullptr ? std::optional(SuiteValue(*file_, *member, key)) : std::nullopt;
}

std::vector<SuiteValue> SuiteValue::items() const {
  if (json_->array() == nullptr) return {*this};
  std::vector<SuiteValue> all;
  for (const Json& item : *json_->array()) all.emplace_back(*file_, item, key_);
  return all;
}

std::vector<SuiteValue> SuiteValue::items_not_empty() const {
  std::vector<SuiteValue> all = items();
  if (all.empty()) fail("the list is empty");
  return all;
}

std::string SuiteValue::word() const {
  if (json_->scalar() == nullptr) fail("expected a text or a number");
  std::string spelled = json_->spelling();
  if (spelled.find('\0') != std::string::npos) fail("a text cannot hold the character NUL");
  return spelled;
}

Strings SuiteValue::words() const {
  if (json_->array() == nullptr) fail(R"(expected a list of words, such as ["--steps", "100"])");
  Strings all;
  for (const SuiteValue& item : items()) all.push_back(item.word());
  return all;
}

std::string SuiteValue::text() const {
  std::string trimmed(trim(word()));
  if (trimmed.empty()) fail("the text is empty");
  return trimmed;
}

int SuiteValue::count(int most) const {
  const double value = parse_real(text()).value_or(0);
  if (value != std::floor(value) || value < 1 || value > most) {
    fail(fmt::format("expected a whole number from 1 to {}, not {}", most, quote(text())));
  }
  return static_cast<int>(value);
}

double SuiteValue::seconds() const {
  const double value = parse_duration(text()).value_or(0);
  if (value < 0.001 || value > 365 * kSecondsPerDay) {
    fail(R"(expected a time such as "90s", "45m" or "2h", not )" + quote(text()));
  }
  return value;
}

double SuiteValue::percentage() const {
  const std::string spelled = text();
  const double value = parse_real(trim(spelled.substr(0, spelled.size() - 1))).value_or(-1);
  if (!spelled.ends_with('%') || std::isnan(value) || value < 0 || value >= 100) {
    fail(R"(expected a percentage below 100, such as "5%", not )" + quote(spelled));
  }
  return value / 100;
}

}  // namespace trainbench
