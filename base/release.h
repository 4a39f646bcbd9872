// The version of trainbench itself.
#pragma once

#include <string_view>

namespace trainbench {

std::string_view release();

}  // namespace trainbench
