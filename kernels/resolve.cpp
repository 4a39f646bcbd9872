#include "kernels/resolve.h"

#include <algorithm>

namespace trainbench {
namespace {

TermArgs resolve(const Binding& b, const Term& term) {
  return {b.at(term.x), b.at<float>(term.affine.scale), b.at<float>(term.affine.shift)};
}

NormArgs resolve(const Binding& b, const Norm& norm) {
  const auto at = [&](TensorId id) { return b.at<float>(id); };
  return {b.at(norm.x),     at(norm.gamma),       at(norm.beta),   at(norm.mean),
          at(norm.inv_std), at(norm.d_gamma),     at(norm.d_beta), at(norm.dx_of_g),
          at(norm.dx_of_x), at(norm.dx_constant), b.at(norm.dx)};
}

GradientArgs resolve(const Binding& b, const Upstream& up, const std::vector<Norm>& norms) {
  const Shape dy_shape = up.pool.output(up.shape);
  GradientArgs args{{up.shape, dy_shape, Window{.stride = up.dy2_stride}.output(dy_shape),
                     b.at(up.dy), b.at(up.dy2), up.dy2_stride, b.at<uint8_t>(up.mask),
                     b.at<uint8_t>(up.argmax), up.pool}};
  for (const Norm& norm : norms) args.norms[args.norm_count++] = resolve(b, norm);
  return args;
}

int width(const Binding& b, TensorId id) { return static_cast<int>(b.shape(id).c); }

}  // namespace

ImageArgs resolve(const Binding& b, const ConvertImages& op) {
  ImageArgs args{b.at(op.pixels),     b.type(op.pixels) == DataType::kU8,
                 b.at(op.y),          b.shape(op.y).pixels(),
                 width(b, op.pixels), width(b, op.y),
                 op.colours};
  std::ranges::copy(op.scale, args.scale);
  std::ranges::copy(op.shift, args.shift);
  return args;
}

StatisticsArgs resolve(const Binding& b, const NormFromBatch& op) {
  return {b.shape(op.norm.x),         resolve(b, op.norm),          b.at<float>(op.sum),
          b.at<float>(op.square_sum), b.at<float>(op.running_mean), b.at<float>(op.running_var),
          b.at(op.affine.scale),      b.at(op.affine.shift)};
}

StatisticsArgs resolve(const Binding& b, const NormFromRunning& op) {
  return {.shape = b.shape(op.affine.scale),
          .norm = resolve(b, Norm{.gamma = op.gamma, .beta = op.beta}),
          .running_mean = b.at<float>(op.running_mean),
          .running_var = b.at<float>(op.running_var),
          .scale = b.at(op.affine.scale),
          .shift = b.at(op.affine.shift)};
}

ActivateArgs resolve(const Binding& b, const Activate& op) {
  return {b.shape(op.y), resolve(b, op.first), resolve(b, op.second),
          op.relu,       b.at(op.y),           b.at<uint8_t>(op.mask)};
}

PoolArgs resolve(const Binding& b, const ActivatePool& op) {
  return {b.shape(op.term.x), b.shape(op.y),           op.window, resolve(b, op.term), op.relu,
          b.at(op.y),         b.at<uint8_t>(op.argmax)};
}

GradientArgs resolve(const Binding& b, const ActivationBackward& op) {
  GradientArgs args = resolve(b, op.upstream, op.norms);
  args.g = b.at(op.g);
  args.d_bias = b.at<float>(op.d_bias);
  return args;
}

GradientArgs resolve(const Binding& b, const NormGradient& op) {
  return resolve(b, op.upstream, op.norms);
}

DropoutArgs resolve(const Binding& b, const Dropout& op) {
  return {b.at(op.x),
          b.at(op.y),
          b.shape(op.y).elements(),
          b.at<StepControls>(op.controls),
          op.layer,
          static_cast<uint32_t>(op.rate * 0x1p32),
          1 / (1 - op.rate)};
}

LossArgs resolve(const Binding& b, const Loss& op) {
  return {b.at(op.logits),
          b.at(op.d_logits),
          b.at<int32_t>(op.labels),
          b.at<StepControls>(op.controls),
          b.at<StepState>(op.state),
          static_cast<int>(b.shape(op.logits).n),
          width(b, op.logits),
          op.classes,
          op.smoothing};
}

UpdateArgs resolve(const Binding& b, const Update& op) {
  return {op.optimizer,
          b.shape(op.weights).elements(),
          b.at<float>(op.weights),
          b.at<float>(op.gradients),
          b.at<float>(op.moment),
          b.at<float>(op.second_moment),
          b.at(op.weights_16bit),
          b.at<StepControls>(op.controls),
          b.at<StepState>(op.state)};
}

}  // namespace trainbench
