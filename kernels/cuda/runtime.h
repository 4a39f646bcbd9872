// Owners for the CUDA runtime's and cuDNN's handles, and their errors as exceptions.
#pragma once

#include <cudnn.h>

#include <memory>

#include "kernels/cuda/queue.h"

namespace trainbench::cuda {

void check(cudnnStatus_t status, const char* call);

// Errors in destruction are dropped: a broken context has already been reported.
template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { static_cast<void>(kDestroy(handle)); }
};
template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Cudnn = Owned<cudnnHandle_t, cudnnDestroy>;
using DeviceMemory = Owned<void*, cudaFree>;
using PinnedMemory = Owned<void*, cudaFreeHost>;

// Not synchronised with the legacy stream, which a capture must never touch. `urgency` is 0 for
// the lowest priority, and rises as far as the device allows.
Stream make_stream(int urgency);
Event make_event(unsigned flags = cudaEventDisableTiming);
Cudnn make_cudnn(cudaStream_t stream);
// Throws InputError if the device is full.
DeviceMemory make_device_memory(int64_t bytes);
PinnedMemory make_pinned_memory(int64_t bytes);

// Makes `waiter` wait for all that is now queued on `source`, without stopping the host.
void order_after(cudaStream_t waiter, cudaStream_t source, const Event& event);

}  // namespace trainbench::cuda
