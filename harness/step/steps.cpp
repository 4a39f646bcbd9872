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

Steps::Steps(const World& world, const RunPlan& plan, Device& device, Trainer& trainer)
    : world_(world),
      plan_(plan),
      device_(device),
      trainer_(trainer),
      sampler_(plan.timed_sampler()) {}

BatchRequest Steps::images_at(int64_t step) {
  const int64_t epoch = step / sampler_.steps();
  return {sampler_.indices(epoch, step % sampler_.steps()), epoch, plan_.is_training};
}

Step Steps::at(int64_t step) {
  const int64_t images = sampler_.global_count(step % sampler_.steps());
  Random random =
      Random(plan_.recipe.seed).fork(kDropoutStream).fork(step).fork(plan_.data.sharding.rank);
  return {.training = plan_.is_training,
          .split = plan_.data.timed_split,
          .images = images_at(step),
          .controls = {static_cast<float>(plan_.recipe.rate.at(step)),
                       1 / static_cast<float>(images), static_cast<uint32_t>(random.next())},
          .repeats_images = plan_.data.set.is_synthetic,
          .may_replay = images == plan_.data.sharding.global_batch()};
}

double Steps::synchronize_ranks() {
  device_.backend->synchronize();
  world_.barrier();
  return now_seconds();
}

double Steps::seconds_since(double start) {
  return std::ranges::max(world_.all_gather(synchronize_ranks() - start));
}

// A rate of zero does all of a step's work and moves no weight, so none needs saving.
double Steps::untimed(int64_t count, int64_t position, StepObserver* observer) {
  Step step = at(position);
  step.controls.learning_rate = 0;
  step.observer = observer;
  const double start = synchronize_ranks();
  for (int64_t i = 0; i < count; ++i) trainer_.run(step);
  return seconds_since(start) / static_cast<double>(count);
}

void Steps::restore(const std::vector<float>& statistics) {
  trainer_.memory().write(Region::kStatistics, statistics);
  trainer_.memory().forget_steps();
  plan_.data.timed_split->take_skipped();
}

double Steps::warm_up() {
  const Length& length = plan_.length;
  const bool captures = plan_.execution.replays_graphs;
  // Capturing, profiling and sizing the run each need a step even when no warm-up is wanted.
  if (length.warm_up.most == 0 && !captures && !plan_.files.profiles() && length.timed.is_fixed())
    return 0;
  liveness().begin("warm-up");
  const std::vector<float> statistics = trainer_.memory().read(Region::kStatistics);
  double step_seconds = untimed(1, 0);
  // A GPU loads kernels on first use, so the last, shorter step must not be new in the window.
  const int64_t last = sampler_.steps() - 1;
  if (device_.traits.is_asynchronous && plan_.data.has_epochs &&
      sampler_.global_count(last) != sampler_.global_count(0)) {
    untimed(1, last);
  }
  if (captures && sampler_.global_count(0) == plan_.data.sharding.global_batch())
    trainer_.capture();
  if (device_.traits.is_asynchronous) step_seconds = untimed(1, 0);
  const int64_t more = length.warm_up.at(step_seconds) - 1;
  if (more > 0) step_seconds = untimed(more, 0);
  restore(statistics);
  return step_seconds;
}

void Steps::run_untimed(int64_t count, StepObserver& observer) {
  liveness().begin("profiling");
  const std::vector<float> statistics = trainer_.memory().read(Region::kStatistics);
  untimed(count, 0, &observer);
  restore(statistics);
}

}  // namespace trainbench
