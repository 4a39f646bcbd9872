// The emulated GPU's memory and streams, which the doubles of the runtime, cuDNN and NCCL share.
//
// Queued work runs as late as the rules allow, and device memory is unmapped except while it
// does. So work that is not ordered by an event, a host buffer that is reused too soon, and host
// access to the device all go wrong here, as they only sometimes would on a GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <optional>
#include <string>

#include "kernels/cuda/queue.h"

namespace trainbench::emulator {

// Ends the process: the code under test broke a documented rule.
[[noreturn]] void violation(const std::string& rule);
inline void require(bool holds, const char* rule) {
  if (!holds) violation(rule);
}

// Whether all of the range lies in one allocation.
bool is_device_range(const void* address, size_t bytes);
bool is_pinned_range(const void* address, size_t bytes);
// False if another owner has already claimed this allocation.
bool claim(void* address, const void* owner);

// Opens device memory to the host for its lifetime.
struct DeviceAccess {
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

// `work` is copied, so a capture freezes what it holds. `ticks` advance a made-up clock. `walk`
// is nothing for work that leaves L2 as it was.
void enqueue(cudaStream_t stream, std::function<void()> work, int ticks = 1,
             std::optional<cuda::Walk> walk = cuda::Walk::kForward);
bool is_capturing();
void run_everything();
int live_graphs();
int64_t clock_ticks();

}  // namespace trainbench::emulator
