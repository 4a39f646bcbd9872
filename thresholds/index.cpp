#include "thresholds/index.h"

namespace trainbench {

bool takes_any_hardware(const Condition& condition) {
  static const Strings keys{"hardware", "hardware.name", "instance_type", "hardware.instance_type"};
  return includes(keys, condition.key) && includes(condition.alternatives, "*");
}

bool names_absence(const Condition& condition) { return includes(condition.alternatives, ""); }

bool needs_field(const Condition& condition) {
  return !names_absence(condition) && !takes_any_hardware(condition);
}

void SelectorIndex::add(const Selector& selector) {
  for (const Condition& condition : selector.conditions) {
    const size_t number = without_fields_.size();
    without_fields_.push_back(needs_field(condition) ? Fit::kLacksField : Fit::kHolds);
    Key& key = keys_[condition.key];
    key.all.push_back(number);
    for (const std::string& wanted : condition.alternatives) {
      const Strings forms = forms_wanted(condition.key, wanted);
      for (const std::string& form : forms) key.by_form[form].push_back(number);
      if (wanted.find('*') != std::string::npos) key.patterns.emplace_back(forms.front(), number);
    }
  }
  starts_.push_back(without_fields_.size());
}

void SelectorIndex::test(const Record& record) {
  fits_ = without_fields_;
  for (const auto& [name, key] : keys_) {
    const std::optional<Scalar> value = field_of(record, name);
    if (!value) continue;
    for (const size_t number : key.all) fits_[number] = Fit::kContradicted;
    const Strings forms = forms_held(name, *value);
    for (const std::string& form : forms) {
      const auto found = key.by_form.find(form);
      if (found == key.by_form.end()) continue;
      for (const size_t number : found->second) fits_[number] = Fit::kHolds;
    }
    for (const auto& [pattern, number] : key.patterns) {
      if (wildcard_match(pattern, forms.front())) fits_[number] = Fit::kHolds;
    }
  }
}

}  // namespace trainbench
