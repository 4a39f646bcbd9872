// The few lines that tell a person what a run measured.
#pragma once

#include <string>

#include "results/record/record.h"

namespace trainbench {

std::string summarise_run(const Record& record);

}  // namespace trainbench
