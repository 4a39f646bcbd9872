// Which tables apply to a record, and which were meant for its workload but no longer do.
#pragma once

#include <vector>

#include "thresholds/index.h"
#include "thresholds/table.h"

namespace trainbench {

struct Coverage {
  struct Entry {
    const Table* table = nullptr;
    const Condition* unmet = nullptr;
  };
  using Entries = std::vector<Entry>;

  // `unmet` is set where the table may apply, but the record lacks that field.
  Entries applied;
  // The rest are samples, and their `unmet` is a condition that the record contradicts.
  // Written for this workload before a release changed its speed, and not written again since.
  Entries outdated;
  // The nearest for this model under other circumstances, such as other hardware or labels, on
  // which no table that applies to their metric has a condition.
  Entries passed_over;
  Entries others;
};

class CoverageFinder {
 public:
  explicit CoverageFinder(const Thresholds& thresholds);

  Coverage find(const Record& record);

 private:
  enum class Role : uint8_t { kSubject, kRevision, kKernels, kCircumstance };
  // A condition, with numbers for its names: there may be millions of pairs to go through.
  struct Term {
    uint32_t key = 0;
    uint32_t topic = 0;  // One for each pair of a metric and a field.
    Role role = Role::kCircumstance;
    bool is_specific = false;
    bool names_absence = false;
  };
  struct Summary {
    uint32_t metric = 0;
    double last_revision = 0;  // Infinite if the table names none.
    Fit fit = Fit::kHolds;     // The present record's worst.
  };

  static Role role_of(std::string_view field);
  [[nodiscard]] const Term& term(size_t table, size_t condition) const {
    return terms_[index_.first_condition(table) + condition];
  }
  [[nodiscard]] Coverage::Entry entry_for(size_t table) const;
  [[nodiscard]] bool is_provided_for(size_t table) const;
  void consider_miss(size_t table, double revision, Coverage& coverage);

  const Thresholds& thresholds_;
  SelectorIndex index_;
  std::vector<Term> terms_;
  std::vector<Summary> tables_;

  // Of the present record.
  std::vector<bool> named_topics_;  // By the tables that apply.
  std::vector<bool> absent_keys_;   // Those that a table that applies has as "".
  std::vector<size_t> nearest_;     // By metric: the fewest conditions that a table missed by.
};

}  // namespace trainbench
