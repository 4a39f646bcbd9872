// How many threads a rank should use, and what is wrong with the number it has.
#pragma once

#include <optional>
#include <vector>

#include "results/record/record.h"

namespace trainbench {

struct CpuShare {
  int cpus = 1;     // In this rank's affinity mask.
  int cores = 1;    // The same, counting hyper-threads of one core once.
  int sharers = 1;  // Ranks whose masks overlap it, this one included.
  int host_cpus = 1;
  int local_ranks = 1;
  std::optional<double> quota;  // In CPUs, for all local ranks together.
};

// Every permitted core, shared evenly.
int default_threads(const CpuShare& share);

std::vector<Problem> thread_problems(const CpuShare& share, std::optional<int> asked);

}  // namespace trainbench
