// Carries each step's input to the device through pinned memory, beside the step before it.
#pragma once

#include <array>
#include <functional>

#include "kernels/cuda/runtime.h"

namespace trainbench::cuda {

class Staging {
 public:
  explicit Staging(cudaStream_t compute) : compute_(compute) {}

  void stage(void* device, int64_t bytes, const std::function<void(std::byte*)>& fill);

 private:
  struct Slot {
    int64_t bytes = 0;
    PinnedMemory host;
    DeviceMemory landing;  // The step in flight still reads the real destination.
    Event consumed = make_event();
  };

  cudaStream_t compute_;
  Stream copy_ = make_stream(0);
  Event landed_ = make_event();
  std::array<Slot, 2> slots_;
  size_t next_ = 0;
};

}  // namespace trainbench::cuda
