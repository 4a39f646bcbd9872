#include "harness/session/environment.h"

#include <fmt/core.h>

namespace trainbench {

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
