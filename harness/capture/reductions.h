// The single numbers that can stand in for a captured tensor.
#pragma once

#include <span>

#include "base/text/text.h"

namespace trainbench {

const Strings& reduction_names();
// In float64. A NaN among the values gives a NaN.
double reduce(std::string_view name, std::span<const float> values);

}  // namespace trainbench
