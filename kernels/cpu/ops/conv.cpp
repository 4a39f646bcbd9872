// Hands each convolution to one of the ways in kernels/cpu/conv/.
#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/ops/context.h"

namespace trainbench::cpu {
namespace {

Launch bind_conv(const Context& context, ConvPass pass, const ConvShape& shape, TensorId x,
                 TensorId w, TensorId y) {
  const Binding& b = context.b;
  const ConvCall call{
      pass, shape, context.type, b.at(x), b.at(w), b.at(y), b.program.has_fixed_weights};
  if (context.conv == CpuConv::kOneDnn) return bind_onednn_conv(call, context.workers);
  return context.conv == CpuConv::kWinograd && suits_winograd(call)
             ? bind_winograd_conv(call, context.workers)
             : bind_direct_conv(call, context.workers);
}

}  // namespace

Launch bind(const Context& context, const Conv& op) {
  if (op.sum != kNone || op.prologue.scale != kNone) refuse(Conv::kName);
  return bind_conv(context, ConvPass::kForward, op.shape, op.x, op.w, op.y);
}

Launch bind(const Context& context, const ConvDataGradient& op) {
  if (op.epilogue) refuse(ConvDataGradient::kName);
  return bind_conv(context, ConvPass::kDataGradient, op.shape, op.dx, op.w, op.dy);
}

Launch bind(const Context& context, const ConvWeightGradient& op) {
  if (op.prologue.scale != kNone) refuse(ConvWeightGradient::kName);
  return bind_conv(context, ConvPass::kWeightGradient, op.shape, op.x, op.dw, op.dy);
}

// There is one stream, and it has already run the work.
Launch bind(const Context& /*context*/, const JoinSideStream& /*op*/) {
  return [] {};
}

}  // namespace trainbench::cpu
