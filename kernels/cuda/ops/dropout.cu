// Dropout.
#include "kernels/cuda/device/device.cuh"

namespace trainbench::cuda {
namespace {

struct DropoutArgs {
  const void* x;
  void* y;
  int64_t count;
  const StepControls* controls;
  uint32_t layer;
  uint32_t threshold;
  float gain;
};

constexpr int kDropoutBatch = 2;

template <typename T>
__global__ void __launch_bounds__(kThreads) dropout_kernel(DropoutArgs args) {
  const uint32_t key = dropout_key(args.controls->dropout_seed, args.layer);
  in_flat_batches<kDropoutBatch>(
      static_cast<int>(args.count / kChannelGroup),
      [&](int item) { return fetch<T>(args.x, item); },
      [&](int item, const Stored<T>& stored) {
        const Group x = unpack(stored);
        const Group y = each([&](int i) {
          return x.lane[i] *
                 (dropout_hash(key, (item * kChannelGroup) + i) >= args.threshold ? args.gain : 0);
        });
        store<T>(y, args.y, item);
      });
}

}  // namespace

Launch bind(const Context& context, const Dropout& op) {
  const Binding& b = context.b;
  const Queue& queue = context.queue;
  const DropoutArgs args{b.at(op.x),
                         b.at(op.y),
                         b.shape(op.y).elements(),
                         b.at<StepControls>(op.controls),
                         op.layer,
                         op.threshold(),
                         op.gain()};
  return with_type(queue.type, [&](auto is) {
    using T = TypeOf<decltype(is)>;
    return bound(queue, dropout_kernel<T>,
                 flat_grid(queue, divide_up(args.count / kChannelGroup, kDropoutBatch)), 0, args);
  });
}

}  // namespace trainbench::cuda
