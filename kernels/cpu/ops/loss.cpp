// Softmax cross-entropy.
#include "kernels/cpu/ops/context.h"

namespace trainbench::cpu {
namespace {

struct LossArgs {
  Loss op;
  const void* logits;
  void* d_logits;
  const int32_t* labels;
  const StepControls* controls;
  StepState* state;
  int64_t width;
};

template <typename T>
void softmax_loss(const LossArgs& args, int64_t row) {
  const auto logit = [logits = static_cast<const T*>(args.logits) + (row * args.width)](int c) {
    return static_cast<float>(logits[c]);
  };
  const int label = args.labels[row];
  T* gradient =
      args.d_logits == nullptr ? nullptr : static_cast<T*>(args.d_logits) + (row * args.width);
  if (gradient != nullptr) std::fill_n(gradient, args.width, T{});
  if (label < 0) return;
  float best = logit(0);
  for (int c = 1; c < args.op.classes; ++c) best = std::max(best, logit(c));
  double sum = 0;
  double expected_gap = 0;
  int better = 0;
  for (int c = 0; c < args.op.classes; ++c) {
    sum += std::exp(logit(c) - best);
    expected_gap += target_share(args.op, c, label) * (best - logit(c));
    better += outranks(logit(c), c, logit(label), label) ? 1 : 0;
  }
  args.state->loss_sum += std::log(sum) + expected_gap;
  args.state->correct += better == 0 ? 1 : 0;
  args.state->correct_top5 += better < 5 ? 1 : 0;
  if (gradient == nullptr) return;
  const float weight = args.controls->loss_weight * args.state->loss_scale;
  for (int c = 0; c < args.op.classes; ++c) {
    gradient[c] = static_cast<T>(static_cast<float>(
        ((std::exp(logit(c) - best) / sum) - target_share(args.op, c, label)) * weight));
  }
}

}  // namespace

Launch bind(const Context& context, const Loss& op) {
  const Binding& b = context.b;
  const LossArgs args{op,
                      b.at(op.logits),
                      b.at(op.d_logits),
                      b.at<int32_t>(op.labels),
                      b.at<StepControls>(op.controls),
                      b.at<StepState>(op.state),
                      b.shape(op.logits).c};
  return [args, rows = b.shape(op.logits).n,
          kernel = context.is_bf16() ? softmax_loss<BFloat16> : softmax_loss<float>] {
    for (int64_t row = 0; row < rows; ++row) kernel(args, row);
  };
}

}  // namespace trainbench::cpu
