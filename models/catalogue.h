// The models that trainbench trains.
#pragma once

#include <vector>

#include "models/model.h"

namespace trainbench {

std::vector<Model> all_models();
// Ignores letter case, and `-` and `_`. Throws InputError.
Model find_model(std::string_view name);

}  // namespace trainbench
