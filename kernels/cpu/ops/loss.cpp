// Softmax cross-entropy.
#include "kernels/cpu/ops/context.h"

namespace trainbench::cpu {
namespace {

// Of one image.
template <typename T>
void softmax_loss(const Loss& op, const T* logits, int label, float weight, StepState& state,
                  T* gradient) {
  const auto logit = [logits](int c) { return static_cast<float>(logits[c]); };
  float best = logit(0);
  for (int c = 1; c < op.classes; ++c) best = std::max(best, logit(c));
  double sum = 0;
  double expected_gap = 0;
  int better = 0;
  for (int c = 0; c < op.classes; ++c) {
    sum += std::exp(logit(c) - best);
    expected_gap += target_share(op, c, label) * (best - logit(c));
    better += outranks(logit(c), c, logit(label), label) ? 1 : 0;
  }
  state.loss_sum += std::log(sum) + expected_gap;
  state.correct += better == 0 ? 1 : 0;
  state.correct_top5 += better < 5 ? 1 : 0;
  if (gradient == nullptr) return;
  for (int c = 0; c < op.classes; ++c) {
    gradient[c] = static_cast<T>(static_cast<float>(
        ((std::exp(logit(c) - best) / sum) - target_share(op, c, label)) * weight));
  }
}

template <typename T>
Launch bind_loss(const Binding& b, const Loss& op) {
  return [op, shape = b.shape(op.logits), logits = b.at<T>(op.logits),
          d_logits = b.at<T>(op.d_logits), labels = b.at<int32_t>(op.labels),
          controls = b.at<StepControls>(op.controls), state = b.at<StepState>(op.state)] {
    if (d_logits != nullptr) std::fill_n(d_logits, shape.elements(), T{});
    for (int64_t row = 0; row < shape.n; ++row) {
      if (labels[row] < 0) continue;
      softmax_loss(op, logits + (row * shape.c), labels[row],
                   controls->loss_weight * state->loss_scale, *state,
                   d_logits == nullptr ? nullptr : d_logits + (row * shape.c));
    }
  };
}

}  // namespace

Launch bind(const Context& context, const Loss& op) {
  return context.is_bf16() ? bind_loss<BFloat16>(context.b, op) : bind_loss<float>(context.b, op);
}

}  // namespace trainbench::cpu
