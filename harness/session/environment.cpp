#include "harness/session/environment.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text/text.h"

namespace trainbench {
namespace {

bool matches_any(const std::string& name, std::initializer_list<const char*> patterns) {
  return std::ranges::any_of(patterns,
                             [&](const char* pattern) { return wildcard_match(pattern, name); });
}

}  // namespace

Fields communication_settings(const std::map<std::string, std::string>& variables) {
  Fields settings;
  for (const auto& [variable, value] : variables) {
    const std::string name = lower(variable);
    if (!matches_any(name, {"nccl_*", "fi_*", "ompi_mca_*"}) ||
        // An environment list or a launch agent's arguments can carry anything.
        matches_any(name, {"*key*", "*token*", "*secret*", "*pass*", "*cred*", "*auth*",
                           "*env_list*", "*_rsh_*"}) ||
        matches_any(name,
                    {"ompi_mca_orte_*", "ompi_mca_ess*", "ompi_mca_pmix", "ompi_mca_initial_*",
                     "ompi_mca_shmem_runtime_*", "ompi_mca_plm", "ompi_mca_num_*"})) {
      continue;
    }
    settings[variable] = value.substr(0, 500);
  }
  return settings;
}

std::vector<Problem> shared_memory_problems(int64_t size_bytes, int local_ranks, bool uses_nccl) {
  // Docker's default of 64 MB is too little for NCCL's buffers. Open MPI maps a segment a rank.
  constexpr int64_t kEnoughBytes = 256 << 20;
  constexpr int64_t kSegmentBytes = 16 << 20;
  if (local_ranks < 2 || size_bytes >= kEnoughBytes) return {};
  if (!uses_nccl && size_bytes >= local_ranks * kSegmentBytes) return {};
  return {{"small_shm", Severity::kWarning,
           fmt::format("/dev/shm holds only {} MB; start the container with --shm-size=1g",
                       size_bytes >> 20)}};
}

}  // namespace trainbench
