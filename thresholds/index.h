// Tests a record against the conditions of many tables at once, reading each field one time.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "results/record/selector.h"

namespace trainbench {

// How a record stands to a condition, from best to worst.
enum class Fit : uint8_t { kHolds, kLacksField, kContradicted };

// "*" for the hardware, which is how a table says that it is meant for any machine.
bool takes_any_hardware(const Condition& condition);
// Whether it has the alternative "", which stands for a record without the field.
bool names_absence(const Condition& condition);
// Whether a record without the field leaves the condition open.
bool needs_field(const Condition& condition);

class SelectorIndex {
 public:
  // Selectors are numbered in the order they are added, and their conditions through all of them.
  void add(const Selector& selector);
  [[nodiscard]] size_t first_condition(size_t selector) const { return starts_[selector]; }

  void test(const Record& record);
  // From the last test: one for each of the selector's conditions.
  [[nodiscard]] std::span<const Fit> fits(size_t selector) const {
    return {fits_.data() + starts_[selector], fits_.data() + starts_[selector + 1]};
  }

 private:
  using Conditions = std::vector<size_t>;
  struct Key {
    Conditions all;
    std::map<std::string, Conditions> by_form;
    std::vector<std::pair<std::string, size_t>> patterns;
  };

  std::map<std::string, Key> keys_;
  std::vector<size_t> starts_{0};
  std::vector<Fit> without_fields_;
  std::vector<Fit> fits_;
};

}  // namespace trainbench
