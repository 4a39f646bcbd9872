// Hands each convolution to cuDNN.
#include "kernels/cuda/cudnn/convolutions.h"
#include "kernels/cuda/ops/context.h"

namespace trainbench::cuda {
namespace {

Launch bind_cudnn(const Context& context, const auto& op, Lane lane = Lane::kCompute) {
  return context.convolutions->bind(conv_graph(context.b.program, op), context.b, context.tuning,
                                    lane);
}

}  // namespace

Launch bind(const Context& context, const Conv& op) { return bind_cudnn(context, op); }
Launch bind(const Context& context, const ConvDataGradient& op) { return bind_cudnn(context, op); }

Launch bind(const Context& context, const ConvWeightGradient& op) {
  return bind_cudnn(context, op, op.on_side_stream ? Lane::kSide : Lane::kCompute);
}

Launch bind(const Context& context, const JoinSideStream& /*op*/) {
  return [convolutions = context.convolutions] { convolutions->join_side_stream(); };
}

}  // namespace trainbench::cuda
