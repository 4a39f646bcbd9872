// The optimisers, as PyTorch documents them, and loss scaling.
#include "kernels/reference/ops/context.h"

namespace trainbench::reference {
namespace {

// Each moves its state on by the gradient g of weight i, and returns the step.
double step(Context& m, const Update& op, const Sgd& sgd, size_t i, double g) {
  double& velocity = m.at(op.slots[0])[i];
  return velocity = (sgd.momentum * velocity) + g;
}

double step(Context& m, const Update& op, const Adadelta& /*adadelta*/, size_t i, double g) {
  double& square_gradient = m.at(op.slots[0])[i];
  double& square_step = m.at(op.slots[1])[i];
  square_gradient = (0.9 * square_gradient) + (0.1 * g * g);
  const double result = std::sqrt(square_step + 1e-6) / std::sqrt(square_gradient + 1e-6) * g;
  square_step = (0.9 * square_step) + (0.1 * result * result);
  return result;
}

}  // namespace

void evaluate(Context& m, const CheckOverflow& op) {
  for (const double g : m.at(op.gradients)) m.memory.state.overflow |= std::isfinite(g) ? 0 : 1;
}

void evaluate(Context& m, const Update& op) {
  if (m.memory.state.overflow != 0) return;
  Numbers& weights = m.at(op.weights);
  const auto update = [&](const auto& optimizer) {
    for (size_t i = 0; i < weights.size(); ++i) {
      const double g = (m.at(op.gradients)[i] / m.memory.state.loss_scale) +
                       (optimizer.weight_decay * weights[i]);
      weights[i] -= m.memory.controls.learning_rate * step(m, op, optimizer, i, g);
    }
  };
  std::visit(update, op.optimizer);
  if (op.weights_16bit != kNone) m.at(op.weights_16bit) = weights;
}

void evaluate(Context& m, const AdjustLossScale& /*op*/) {
  StepState& state = m.memory.state;
  state.skipped_steps += state.overflow;
  state.clean_steps = state.overflow != 0 ? 0 : (state.clean_steps + 1) % kLossScaleGrowthSteps;
  if (state.clean_steps == 0) state.loss_scale *= state.overflow != 0 ? 0.5F : 2.0F;
  state.loss_scale = std::clamp(state.loss_scale, 1.0F, kMaxLossScale);
  state.overflow = 0;
}

}  // namespace trainbench::reference
