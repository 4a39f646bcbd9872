// The optimisers' steps.
#include "kernels/cpu/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainbench::cpu::HWY_NAMESPACE {
namespace {

using Slots = std::array<float*, 2>;

// Each moves its state on by the gradient g of the weights at i, and returns the step.
template <typename R>
HWY_INLINE Vec<R> step(const Sgd& sgd, Slots slots, int64_t i, Vec<R> g) {
  const auto velocity = hn::MulAdd(R::at(slots[0], i), R::all(sgd.momentum), g);
  store(velocity, R::kFloats, slots[0] + i);
  return velocity;
}

template <typename R>
HWY_INLINE Vec<R> step(const Adadelta& /*adadelta*/, Slots slots, int64_t i, Vec<R> g) {
  const auto rho = R::all(Adadelta::kRho);
  const auto rest = R::all(1 - Adadelta::kRho);
  const auto epsilon = R::all(Adadelta::kEpsilon);
  const auto square_step = R::at(slots[1], i);
  const auto square_gradient = hn::MulAdd(rho, R::at(slots[0], i), hn::Mul(rest, hn::Mul(g, g)));
  const auto result = hn::Mul(
      g, hn::Sqrt(hn::Div(hn::Add(square_step, epsilon), hn::Add(square_gradient, epsilon))));
  store(square_gradient, R::kFloats, slots[0] + i);
  store(hn::MulAdd(rho, square_step, hn::Mul(rest, hn::Mul(result, result))), R::kFloats,
        slots[1] + i);
  return result;
}

template <typename R, typename Kind>
void update(Range elements, Kind optimizer, float* weights, const float* gradients, Slots slots,
            void* weights_16bit, const StepControls* controls, const StepState* state) {
  if (state->overflow != 0) return;
  const auto rate = R::all(controls->learning_rate);
  const auto unscale = R::all(1 / state->loss_scale);
  for (int64_t i = elements.begin; i < elements.end; i += R::kWidth) {
    auto weight = R::at(weights, i);
    const auto g =
        hn::MulAdd(weight, R::all(optimizer.weight_decay), hn::Mul(R::at(gradients, i), unscale));
    weight = hn::NegMulAdd(rate, step<R>(optimizer, slots, i, g), weight);
    store(weight, R::kFloats, weights + i);
    if (weights_16bit != nullptr) R::put(weight, weights_16bit, i);
  }
}

Launch bind_update(const Context& context, const Update& op) {
  const Binding& b = context.b;
  const int64_t count = b.shape(op.weights).elements();
  const auto bind_kind = [&]<typename Kind>(const Kind& optimizer) {
    const auto kernel = with_rows(context, count, []<typename R>(R) { return update<R, Kind>; });
    return context.over_elements(
        count, kernel, optimizer, b.at<float>(op.weights), b.at<float>(op.gradients),
        {b.at<float>(op.slots[0]), b.at<float>(op.slots[1])}, b.at(op.weights_16bit),
        b.at<StepControls>(op.controls), b.at<StepState>(op.state));
  };
  return std::visit(bind_kind, op.optimizer);
}

}  // namespace
}  // namespace trainbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TRAINBENCH_DISPATCH(Update, bind_update)

#if HWY_ONCE
namespace trainbench::cpu {

// Only fp16 programs hold these.
Launch bind(const Context& /*context*/, const CheckOverflow& /*op*/) {
  refuse(CheckOverflow::kName);
}
Launch bind(const Context& /*context*/, const AdjustLossScale& /*op*/) {
  refuse(AdjustLossScale::kName);
}

}  // namespace trainbench::cpu
#endif
