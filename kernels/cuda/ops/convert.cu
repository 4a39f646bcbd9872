// Casts between fp32 and the queue's type, and clearing.
#include "kernels/cuda/device/device.cuh"

namespace trainbench::cuda {
namespace {

template <typename From>
constexpr int kConvertBatch = kBatchOf<From, 4>;

template <typename From, typename To>
__global__ void __launch_bounds__(kThreads)
    convert_kernel(const void* x, void* y, int groups, float factor) {
  in_flat_batches<kConvertBatch<From>>(
      groups, [&](int item) { return fetch<From>(x, item); },
      [&](int item, const Stored<From>& stored) {
        const Group value = unpack(stored);
        store<To>(each([&](int i) { return value.lane[i] * factor; }), y, item);
      });
}

template <typename From, typename To>
Launch bind_cast(const Context& context, const Convert& op) {
  const int64_t groups = context.b.shape(op.x).elements() / kChannelGroup;
  return bound(context.queue, convert_kernel<From, To>,
               flat_grid(context.queue, divide_up(groups, kConvertBatch<From>)), 0,
               context.b.at(op.x), context.b.at(op.y), groups, op.factor);
}

}  // namespace

Launch bind(const Context& context, const Convert& op) {
  const Binding& b = context.b;
  const Queue& queue = context.queue;
  return with_type(queue.type, [&](auto is) {
    using T = TypeOf<decltype(is)>;
    if (b.type(op.x) == b.type(op.y)) return bind_cast<T, T>(context, op);
    return b.type(op.x) == DataType::kF32 ? bind_cast<float, T>(context, op)
                                          : bind_cast<T, float>(context, op);
  });
}

Launch bind(const Context& context, const Zero& op) {
  return [y = context.b.at(op.y), bytes = context.b.program.tensors[op.y].bytes(),
          stream = context.queue.stream] { TRAINBENCH_CUDA(cudaMemsetAsync, y, 0, bytes, stream); };
}

}  // namespace trainbench::cuda
