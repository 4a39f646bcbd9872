// The environment variables that a record keeps: those that affect speed, and no secrets.
#pragma once

#include <map>
#include <string>

#include "base/formats/fields.h"

namespace trainbench {

using Variables = std::map<std::string, std::string>;

// What mpirun makes up for each launch is left out too.
Fields speed_settings(const Variables& variables);

}  // namespace trainbench
