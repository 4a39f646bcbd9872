#include "kernels/cuda/ops.h"

#include <limits>

#include "base/error.h"
#include "kernels/resolve.h"

namespace trainbench::cuda {
namespace {

struct Binder {
  const Binding& b;
  Queue queue;
  Convolutions& convolutions;
  Tuning tuning;

  template <typename... Parameters, typename... Args>
  Launch call(void (*kernel)(const Queue&, Parameters...), Args... args) const {
    return [kernel, on = queue, args...] { kernel(on, args...); };
  }
  Launch conv(const auto& op, Lane lane = Lane::kCompute) const {
    return convolutions.bind(conv_graph(b.program, op), b, tuning, lane);
  }

  Launch operator()(const ConvertImages& op) const {
    if (!op.blocks) return call(convert_images, resolve(b, op));
    return call(convert_images_to_blocks, ImageBlockArgs{resolve(b, op), b.shape(op.pixels),
                                                         b.shape(op.y), op.blocks->original.pad});
  }
  Launch operator()(const Conv& op) const { return conv(op); }
  Launch operator()(const ConvDataGradient& op) const { return conv(op); }
  Launch operator()(const ConvWeightGradient& op) const {
    return conv(op, op.on_side_stream ? Lane::kSide : Lane::kCompute);
  }
  Launch operator()(const ClearPaddedTaps& op) const {
    return call(clear_padded_taps, op.blocks, b.at(op.dw), b.shape(op.dw).elements());
  }
  Launch operator()(const JoinSideStream& /*op*/) const {
    return [&owner = convolutions] { owner.join_side_stream(); };
  }
  Launch operator()(const NormFromBatch& op) const {
    return call(norm_from_batch, resolve(b, op), b.type(op.affine.scale) != DataType::kF32);
  }
  Launch operator()(const NormFromRunning& op) const {
    return call(norm_from_running, resolve(b, op));
  }
  Launch operator()(const Activate& op) const { return call(activate, resolve(b, op)); }
  Launch operator()(const ActivatePool& op) const { return call(activate_pool, resolve(b, op)); }
  Launch operator()(const ActivationBackward& op) const {
    return call(gather_gradient, resolve(b, op));
  }
  Launch operator()(const NormGradient& op) const { return call(norm_gradient, resolve(b, op)); }
  Launch operator()(const AveragePool& op) const {
    return call(average_pool, b.shape(op.x), b.at(op.x), b.at(op.y));
  }
  Launch operator()(const AveragePoolGradient& op) const {
    return call(average_pool_gradient, b.shape(op.dx), b.at(op.dy), b.at(op.dx));
  }
  Launch operator()(const Dropout& op) const { return call(dropout, resolve(b, op)); }
  Launch operator()(const Loss& op) const { return call(loss, resolve(b, op)); }
  Launch operator()(const Convert& op) const {
    return call(convert, ConvertArgs{b.at(op.x), b.type(op.x), b.at(op.y), b.type(op.y),
                                     b.shape(op.x).elements(), op.factor});
  }
  Launch operator()(const Zero& op) const {
    return [y = b.at(op.y), bytes = b.program.tensors[op.y].bytes(), stream = queue.stream] {
      check(cudaMemsetAsync(y, 0, bytes, stream), "cudaMemsetAsync");
    };
  }
  Launch operator()(const CheckOverflow& op) const {
    return call(check_overflow, b.at<float>(op.gradients), b.shape(op.gradients).elements(),
                b.at<StepState>(op.state));
  }
  Launch operator()(const Update& op) const { return call(update, resolve(b, op)); }
  Launch operator()(const AdjustLossScale& op) const {
    return call(adjust_loss_scale, b.at<StepState>(op.state));
  }
};

}  // namespace

Launch bind_op(const Binding& binding, const Op& op, const Queue& queue, Convolutions& convolutions,
               Tuning tuning) {
  // The kernels, like cuDNN's, index within a tensor in 32 bits.
  for (const TensorId id : accesses(op).writes) {
    if (std::holds_alternative<Zero>(op) ||
        binding.shape(id).elements() <= std::numeric_limits<int32_t>::max())
      continue;
    throw InputError("a tensor of {} elements is past a GPU's limit of 2^31; lower --batch-size",
                     binding.shape(id).elements());
  }
  return std::visit(Binder{binding, queue, convolutions, tuning}, op);
}

}  // namespace trainbench::cuda
