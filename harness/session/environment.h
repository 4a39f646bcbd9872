// The settings around a run that steer its communication libraries.
#pragma once

#include <cstdint>
#include <map>

#include "results/record/record.h"

namespace trainbench {

// The NCCL_*, OMPI_* and FI_* entries among `variables`.
// Secrets are left out, and so is what mpirun makes up for each launch.
Fields communication_settings(const std::map<std::string, std::string>& variables);

std::vector<Problem> shared_memory_problems(int64_t size_bytes, int local_ranks,
                                            bool uses_nccl = false);

}  // namespace trainbench
