// The loss, and everything between the gradients and the next step's weights.
#include "kernels/cuda/device/device.cuh"

namespace trainbench::cuda {
namespace {

constexpr unsigned kWholeWarp = 0xFFFFFFFF;

template <typename T>
__device__ __forceinline__ T warp_sum(T value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(kWholeWarp, value, distance);
  return value;
}

// Calls use(group, its logits) for this lane's share of a row's first `groups`.
template <typename T, typename Use>
__device__ __forceinline__ void for_each_group(const T* logits, int groups, Use use) {
  constexpr int kBatch = 4;  // One batch holds ImageNet's classes.
  in_batches<kBatch>(
      {static_cast<int>(threadIdx.x % kWarp), groups, kWarp, kWarp * kBatch},
      [&](int group) { return fetch<T>(logits, group); },
      [&](int group, const Stored<T>& stored) { use(group, unpack(stored)); });
}

// Calls use(class, its logit) for this lane's share of them.
template <typename T, typename Use>
__device__ __forceinline__ void for_each_class(const T* logits, int classes, Use use) {
  for_each_group(logits, static_cast<int>(divide_up(classes, kChannelGroup)),
                 [&](int group, const Group& values) {
#pragma unroll
                   for (int i = 0; i < kChannelGroup; ++i) {
                     const int c = (group * kChannelGroup) + i;
                     if (c < classes) use(c, values.lane[i]);
                   }
                 });
}

// A warp an image.
template <typename T>
__global__ void __launch_bounds__(kThreads) loss_kernel(LossArgs args) {
  const int row = static_cast<int>(first_item() / kWarp);
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  if (row >= args.rows) return;
  const T* logits = static_cast<const T*>(args.logits) + (row * args.width);
  const int label = args.labels[row];
  const int classes = label < 0 ? 0 : args.classes;
  const auto labels_logit = static_cast<float>(logits[label < 0 ? 0 : label]);
  float best = -INFINITY;
  for_each_class(logits, classes, [&](int /*c*/, float logit) { best = fmaxf(best, logit); });
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    best = fmaxf(best, __shfl_xor_sync(kWholeWarp, best, distance));
  float sum = 0;
  float expected_gap = 0;
  int better = 0;
  for_each_class(logits, classes, [&](int c, float logit) {
    sum += expf(logit - best);
    expected_gap += target_share(args, c, label) * (best - logit);
    better += outranks(logit, c, labels_logit, label) ? 1 : 0;
  });
  sum = warp_sum(sum);
  expected_gap = warp_sum(expected_gap);
  better = warp_sum(better);

  if (lane == 0 && label >= 0) {
    atomicAdd(&args.state->loss_sum, static_cast<double>(logf(sum) + expected_gap));
    if (better == 0) atomicAdd(reinterpret_cast<unsigned long long*>(&args.state->correct), 1ULL);
    if (better < 5)
      atomicAdd(reinterpret_cast<unsigned long long*>(&args.state->correct_top5), 1ULL);
  }
  if (args.d_logits == nullptr) return;
  const float weight = args.controls->loss_weight * args.state->loss_scale;
  T* gradient = static_cast<T*>(args.d_logits) + (row * args.width);
  const float inverse_sum = 1 / sum;
  for_each_group(logits, args.width / kChannelGroup, [&](int group, const Group& values) {
    const Group excess = each([&](int i) {
      const int c = (group * kChannelGroup) + i;
      const float probability = expf(values.lane[i] - best) * inverse_sum;
      return c < classes ? (probability - target_share(args, c, label)) * weight : 0;
    });
    store<T>(excess, gradient, group);
  });
}

template <typename From>
constexpr int kConvertBatch = kBatchOf<From, 4>;

template <typename From, typename To>
__global__ void __launch_bounds__(kThreads) convert_kernel(ConvertArgs args) {
  in_flat_batches<kConvertBatch<From>>(
      static_cast<int>(args.count / kChannelGroup),
      [&](int item) { return fetch<From>(args.x, item); },
      [&](int item, const Stored<From>& stored) {
        const Group x = unpack(stored);
        store<To>(each([&](int i) { return x.lane[i] * args.factor; }), args.y, item);
      });
}

template <typename From, typename To>
void convert_as(const Queue& queue, const ConvertArgs& args) {
  launch(queue, convert_kernel<From, To>,
         flat_grid(queue, divide_up(args.count / kChannelGroup, kConvertBatch<From>)), 0, args);
}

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

template <typename T, OptimizerKind kKind>
__global__ void __launch_bounds__(kThreads) update_kernel(UpdateArgs args) {
  if (args.state->overflow != 0) return;
  const float rate = args.controls->learning_rate;
  const float unscale = 1 / args.state->loss_scale;
  for (unsigned item = first_item(); item < args.count / kChannelGroup; item += item_step()) {
    const Group weight = load<float>(args.weights, item);
    const Group scaled = load<float>(args.gradients, item);
    const Group old = load<float>(args.moment, item);
    const Group g = each([&](int i) {
      return fmaf(weight.lane[i], args.optimizer.weight_decay, scaled.lane[i] * unscale);
    });
    Group step;
    if constexpr (kKind == OptimizerKind::kSgd) {
      step = each([&](int i) { return fmaf(old.lane[i], args.optimizer.momentum, g.lane[i]); });
      store<float>(step, args.moment, item);
    } else {
      const auto decayed = [](const Group& mean, const Group& value) {
        return each([&](int i) {
          return (kAdadeltaRho * mean.lane[i]) +
                 ((1 - kAdadeltaRho) * value.lane[i] * value.lane[i]);
        });
      };
      const Group past = load<float>(args.second_moment, item);
      const Group moment = decayed(old, g);
      step = each([&](int i) {
        return g.lane[i] *
               sqrtf((past.lane[i] + kAdadeltaEpsilon) / (moment.lane[i] + kAdadeltaEpsilon));
      });
      store<float>(moment, args.moment, item);
      store<float>(decayed(past, step), args.second_moment, item);
    }
    const Group moved = each([&](int i) { return fmaf(-rate, step.lane[i], weight.lane[i]); });
    store<float>(moved, args.weights, item);
    if (args.weights_16bit != nullptr) store<T>(moved, args.weights_16bit, item);
  }
}

__global__ void __launch_bounds__(kThreads) adjust_loss_scale_kernel(StepState* state) {
  if (threadIdx.x == 0) trainbench::adjust_loss_scale(*state);
}

}  // namespace

void loss(const Queue& queue, const LossArgs& args) {
  const dim3 grid(static_cast<unsigned>(divide_up(args.rows, kThreads / kWarp)));
  with_type(queue.type,
            [&](auto is) { launch(queue, loss_kernel<TypeOf<decltype(is)>>, grid, 0, args); });
}

void convert(const Queue& queue, const ConvertArgs& args) {
  with_type(queue.type, [&](auto is) {
    using T = TypeOf<decltype(is)>;
    if (args.from == args.to) {
      convert_as<T, T>(queue, args);
    } else if (args.from == DataType::kF32) {
      convert_as<float, T>(queue, args);
    } else {
      convert_as<T, float>(queue, args);
    }
  });
}

void check_overflow(const Queue& queue, const float* gradients, int64_t count, StepState* state) {
  const int64_t groups = count / kChannelGroup;
  launch(queue, check_overflow_kernel, flat_grid(queue, groups), 0, gradients, groups, state);
}

void update(const Queue& queue, const UpdateArgs& args) {
  with_type(queue.type, [&](auto is) {
    using T = TypeOf<decltype(is)>;
    launch(queue,
           args.optimizer.kind == OptimizerKind::kSgd ? update_kernel<T, OptimizerKind::kSgd>
                                                      : update_kernel<T, OptimizerKind::kAdadelta>,
           flat_grid(queue, args.count / kChannelGroup), 0, args);
  });
}

void adjust_loss_scale(const Queue& queue, StepState* state) {
  launch(queue, adjust_loss_scale_kernel, dim3(1), 0, state);
}

}  // namespace trainbench::cuda
