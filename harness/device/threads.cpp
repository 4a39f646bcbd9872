#include "harness/device/threads.h"

#include <fmt/core.h>

#include <algorithm>

namespace trainbench {

int default_threads(const CpuShare& share) {
  int threads = share.cores / share.sharers;
  if (share.quota) threads = std::min(threads, static_cast<int>(*share.quota / share.local_ranks));
  return std::max(threads, 1);
}

std::vector<Problem> thread_problems(const CpuShare& share, std::optional<int> asked) {
  const int threads = asked.value_or(default_threads(share));
  const bool wants_more =
      asked ? *asked > 1 : share.host_cpus >= 2 * share.local_ranks * share.cpus;
  if (share.cores == 1 && share.cpus < share.host_cpus && wants_more) {
    return {{"bound_to_one_core", Severity::kWarning,
             fmt::format("bound to one core of {} CPUs; pass --bind-to none to mpirun",
                         share.host_cpus)}};
  }
  if (threads * share.sharers > share.cpus) {
    return {{"too_many_threads", Severity::kWarning,
             fmt::format("{} threads share {} CPUs; lower --threads or the number of ranks",
                         threads * share.sharers, share.cpus)}};
  }
  if (share.quota && threads * share.local_ranks > *share.quota) {
    return {
        {"too_many_threads", Severity::kWarning,
         fmt::format("{} threads share a quota of {:g} CPUs; lower --threads or raise the quota",
                     threads * share.local_ranks, *share.quota)}};
  }
  return {};
}

}  // namespace trainbench
