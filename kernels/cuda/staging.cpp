#include "kernels/cuda/staging.h"

namespace trainbench::cuda {

void Staging::stage(void* device, int64_t bytes, const std::function<void(std::byte*)>& fill) {
  // Below this, a second stream and a second copy cost more than they hide.
  constexpr int64_t kOverlappedBytes = 256 << 10;
  // All at once, so that no allocation is left for a timed step.
  for (Slot& each : slots_) {
    if (each.bytes >= bytes) continue;
    check(cudaEventSynchronize(each.consumed.get()), "cudaEventSynchronize");
    each.host = make_pinned_memory(bytes);
    each.landing = make_device_memory(bytes);
    each.bytes = bytes;
  }
  const Slot& slot = slots_.at(next_++ % slots_.size());
  check(cudaEventSynchronize(slot.consumed.get()), "cudaEventSynchronize");
  fill(static_cast<std::byte*>(slot.host.get()));
  if (bytes < kOverlappedBytes) {
    check(cudaMemcpyAsync(device, slot.host.get(), bytes, cudaMemcpyHostToDevice, compute_),
          "cudaMemcpyAsync");
  } else {
    check(cudaMemcpyAsync(slot.landing.get(), slot.host.get(), bytes, cudaMemcpyHostToDevice,
                          copy_.get()),
          "cudaMemcpyAsync");
    order_after(compute_, copy_.get(), landed_);
    check(cudaMemcpyAsync(device, slot.landing.get(), bytes, cudaMemcpyDeviceToDevice, compute_),
          "cudaMemcpyAsync");
  }
  check(cudaEventRecord(slot.consumed.get(), compute_), "cudaEventRecord");
}

}  // namespace trainbench::cuda
