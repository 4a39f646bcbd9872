#include "harness/step/steps.h"

#include <algorithm>

#include "base/clock.h"
#include "base/liveness.h"
#include "base/random.h"
#include "harness/measure/inference.h"

namespace trainbench {

std::set<StepKind> step_kinds(const RunPlan& plan) {
  std::set<StepKind> kinds;
  const auto add = [&](const Sampler& sampler, bool training) {
    kinds.insert({sampler.count(0), training});
    if (plan.data.has_epochs) kinds.insert({sampler.count(sampler.steps() - 1), training});
  };
  add(plan.timed_sampler(), plan.is_training);
  if (plan.evaluates()) add(plan.evaluation_sampler(), false);
  if (!plan.is_training) {
    for (const int64_t batch : latency_batches(plan)) kinds.insert({batch, false});
  }
  return kinds;
}

BatchRequest Steps::batch_at(int64_t step) {
  const int64_t epoch = step / sampler_.steps();
  return {sampler_.indices(epoch, step % sampler_.steps()), epoch, plan.is_training};
}

Step Steps::at(int64_t step) {
  const int64_t images = sampler_.global_count(step % sampler_.steps());
  Random random =
      Random(plan.recipe.seed).fork(kDropoutStream).fork(step).fork(plan.data.sharding.rank);
  return {.training = plan.is_training,
          .split = plan.data.timed_split,
          .batch = batch_at(step),
          .controls = {static_cast<float>(plan.recipe.rate.at(step)),
                       1 / static_cast<float>(images), static_cast<uint32_t>(random.next())},
          .repeats_batch = plan.data.set.is_synthetic,
          .may_replay = images == plan.data.sharding.global_batch()};
}

double Steps::synchronize_ranks() {
  engine.synchronize();
  world.barrier();
  return now_seconds();
}

double Steps::seconds_since(double start) {
  return std::ranges::max(world.all_gather(synchronize_ranks() - start));
}

// A rate of zero does all of a step's work and moves no weight, so none needs saving.
double Steps::untimed(int64_t count, int64_t position, StepObserver* observer) {
  Step step = at(position);
  step.controls.learning_rate = 0;
  step.observer = observer;
  const double start = synchronize_ranks();
  for (int64_t i = 0; i < count; ++i) engine.run(step);
  return seconds_since(start) / static_cast<double>(count);
}

void Steps::restore(const std::vector<float>& statistics) {
  engine.set_statistics(statistics);
  engine.forget_steps();
  plan.data.timed_split->take_skipped();
}

double Steps::warm_up() {
  const Length& length = plan.length;
  const bool captures = plan.execution.replays_graphs;
  // Capturing, profiling, sizing the run and a framework's tracing each need a step even when no
  // warm-up is wanted.
  if (length.warm_up.most == 0 && !captures && !plan.files.profiles() && length.timed.is_fixed() &&
      plan.execution.engine == EngineKind::kNative)
    return 0;
  liveness().begin("warm-up");
  const std::vector<float> statistics = engine.statistics();
  double step_seconds = untimed(1, 0);
  // A GPU loads kernels on first use, so the last, shorter step must not be new in the window.
  const int64_t last = sampler_.steps() - 1;
  if (device.traits.is_asynchronous && plan.data.has_epochs &&
      sampler_.global_count(last) != sampler_.global_count(0)) {
    untimed(1, last);
    if (captures && plan.execution.engine != EngineKind::kNative) untimed(1, 0);
  }
  if (captures && sampler_.global_count(0) == plan.data.sharding.global_batch()) engine.capture();
  if (device.traits.is_asynchronous) step_seconds = untimed(1, 0);
  const int64_t more = length.warm_up.at(step_seconds) - 1;
  if (more > 0) step_seconds = untimed(more, 0);
  restore(statistics);
  return step_seconds;
}

void Steps::run_untimed(int64_t count, StepObserver& observer) {
  liveness().begin("profiling");
  const std::vector<float> statistics = engine.statistics();
  untimed(count, 0, &observer);
  restore(statistics);
}

}  // namespace trainbench
