// The `when` that picks out each series of runs, and no other.
#pragma once

#include <string>
#include <vector>

#include "results/record/configuration.h"
#include "results/record/selector.h"

namespace trainbench {

// Equal for runs that no `when` could tell apart.
std::string identity_key(const Record& record);

// One `when` for each group of runs that share an identity_key().
std::vector<Fields> conditions_for(const std::vector<RunGroup>& groups);

Selector selector_of(const Fields& when);

}  // namespace trainbench
