#include "kernels/cuda/staging.h"

namespace trainbench::cuda {

void Staging::stage(void* device, int64_t bytes, const std::function<void(std::byte*)>& fill) {
  // Below this, a second stream and a second copy cost more than they hide.
  constexpr int64_t kOverlappedBytes = 256 << 10;
  // All at once, so that no allocation is left for a timed step.
  for (Slot& each : slots_) {
    if (each.bytes >= bytes) continue;
    TRAINBENCH_CUDA(cudaEventSynchronize, each.consumed.get());
    each.host = make_pinned_memory(bytes);
    each.landing = make_device_memory(bytes);
    each.bytes = bytes;
  }
  const Slot& slot = slots_.at(next_++ % slots_.size());
  TRAINBENCH_CUDA(cudaEventSynchronize, slot.consumed.get());
  fill(static_cast<std::byte*>(slot.host.get()));
  if (bytes < kOverlappedBytes) {
    TRAINBENCH_CUDA(cudaMemcpyAsync, device, slot.host.get(), bytes, cudaMemcpyHostToDevice,
                    compute_);
  } else {
    TRAINBENCH_CUDA(cudaMemcpyAsync, slot.landing.get(), slot.host.get(), bytes,
                    cudaMemcpyHostToDevice, copy_.get());
    order_after(compute_, copy_.get(), landed_);
    TRAINBENCH_CUDA(cudaMemcpyAsync, device, slot.landing.get(), bytes, cudaMemcpyDeviceToDevice,
                    compute_);
  }
  TRAINBENCH_CUDA(cudaEventRecord, slot.consumed.get(), compute_);
}

}  // namespace trainbench::cuda
