// The optimisers' steps, and loss scaling.
#include "kernels/cuda/device/device.cuh"

namespace trainbench::cuda {
namespace {

__global__ void __launch_bounds__(kThreads)
    check_overflow_kernel(const float* gradients, unsigned groups, StepState* state) {
  // Zero times a finite number is zero; times anything else it is NaN.
  float probe = 0;
  for (unsigned item = first_item(); item < groups; item += item_step()) {
    const Group g = load<float>(gradients, item);
#pragma unroll
    for (const float value : g.lane) probe = fmaf(value, 0, probe);
  }
  if (probe != 0) atomicOr(&state->overflow, 1);
}

// One group of weights' state.
struct Slots {
  Group first, second;
};

// Each moves the state on by the gradient g, and returns the step.
__device__ __forceinline__ Group step(const Sgd& sgd, Slots& slots, const Group& g) {
  return slots.first =
             each([&](int i) { return fmaf(slots.first.lane[i], sgd.momentum, g.lane[i]); });
}

__device__ __forceinline__ Group step(const Adadelta& /*adadelta*/, Slots& slots, const Group& g) {
  const auto decayed = [](const Group& mean, const Group& value) {
    return each([&](int i) {
      return (Adadelta::kRho * mean.lane[i]) +
             ((1 - Adadelta::kRho) * value.lane[i] * value.lane[i]);
    });
  };
  slots.first = decayed(slots.first, g);
  const Group result = each([&](int i) {
    return g.lane[i] * sqrtf((slots.second.lane[i] + Adadelta::kEpsilon) /
                             (slots.first.lane[i] + Adadelta::kEpsilon));
  });
  slots.second = decayed(slots.second, result);
  return result;
}

template <typename T, typename Kind>
__global__ void __launch_bounds__(kThreads)
    update_kernel(Kind optimizer, unsigned groups, float* weights, const float* gradients,
                  float* first_slot, float* second_slot, void* weights_16bit,
                  const StepControls* controls, const StepState* state) {
  constexpr bool kHasSecond = std::tuple_size_v<decltype(Kind::kSlots)> > 1;
  if (state->overflow != 0) return;
  const float rate = controls->learning_rate;
  const float unscale = 1 / state->loss_scale;
  for (unsigned item = first_item(); item < groups; item += item_step()) {
    const Group weight = load<float>(weights, item);
    const Group scaled = load<float>(gradients, item);
    Slots slots{load<float>(first_slot, item),
                kHasSecond ? load<float>(second_slot, item) : Group{}};
    if (!end_requests()) break;
    const Group g = each([&](int i) {
      return fmaf(weight.lane[i], optimizer.weight_decay, scaled.lane[i] * unscale);
    });
    const Group change = step(optimizer, slots, g);
    const Group moved = each([&](int i) { return fmaf(-rate, change.lane[i], weight.lane[i]); });
    store<float>(slots.first, first_slot, item);
    if (kHasSecond) store<float>(slots.second, second_slot, item);
    store<float>(moved, weights, item);
    if (weights_16bit != nullptr) store<T>(moved, weights_16bit, item);
  }
}

template <typename Kind>
Launch bind_update(const Context& context, const Update& op, const Kind& optimizer) {
  const Binding& b = context.b;
  const int64_t groups = b.shape(op.weights).elements() / kChannelGroup;
  return with_type(context.queue.type, [&](auto is) {
    return bound(context.queue, update_kernel<TypeOf<decltype(is)>, Kind>,
                 flat_grid(context.queue, groups), 0, optimizer, groups, b.at<float>(op.weights),
                 b.at<float>(op.gradients), b.at<float>(op.slots[0]), b.at<float>(op.slots[1]),
                 b.at(op.weights_16bit), b.at<StepControls>(op.controls),
                 b.at<StepState>(op.state));
  });
}

__global__ void __launch_bounds__(kThreads) adjust_loss_scale_kernel(StepState* state) {
  if (threadIdx.x != 0) return;
  if (state->overflow != 0) {
    state->loss_scale = state->loss_scale > 1 ? state->loss_scale / 2 : 1;
    state->clean_steps = 0;
    ++state->skipped_steps;
  } else if (++state->clean_steps == kLossScaleGrowthSteps) {
    state->loss_scale = state->loss_scale < kMaxLossScale ? state->loss_scale * 2 : kMaxLossScale;
    state->clean_steps = 0;
  }
  state->overflow = 0;
}

}  // namespace

Launch bind(const Context& context, const CheckOverflow& op) {
  const Binding& b = context.b;
  const int64_t groups = b.shape(op.gradients).elements() / kChannelGroup;
  return bound(context.queue, check_overflow_kernel, flat_grid(context.queue, groups), 0,
               b.at<float>(op.gradients), groups, b.at<StepState>(op.state));
}

Launch bind(const Context& context, const Update& op) {
  return std::visit([&](const auto& kind) { return bind_update(context, op, kind); }, op.optimizer);
}

Launch bind(const Context& context, const AdjustLossScale& op) {
  return bound(context.queue, adjust_loss_scale_kernel, dim3(1), 0,
               context.b.at<StepState>(op.state));
}

}  // namespace trainbench::cuda
