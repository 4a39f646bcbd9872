// Converts between float64 and the bytes of each element type.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "graph/shape.h"

namespace trainbench::reference {

// Rounds to the nearest value of `type`, ties to even.
std::vector<std::byte> encode(std::span<const double> values, DataType type);
std::vector<double> decode(std::span<const std::byte> bytes, DataType type);

}  // namespace trainbench::reference
