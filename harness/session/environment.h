// What is amiss with the container around a run.
#pragma once

#include <cstdint>

#include "results/record/record.h"

namespace trainbench {

std::vector<Problem> shared_memory_problems(int64_t size_bytes, int local_ranks,
                                            bool uses_nccl = false);

}  // namespace trainbench
