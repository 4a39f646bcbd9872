#include "harness/step/steps.h"

#include <algorithm>

#include "base/clock.h"
#include "base/liveness.h"
#include "base/random.h"
#include "harness/measure/inference.h"

namespace trainbench {
namespace {

constexpr double kWarmUpSeconds = 1;
constexpr int64_t kMostWarmUpSteps = 200;

}  // namespace

std::set<StepKind> step_kinds(const Job& job) {
  std::set<StepKind> kinds;
  const auto add = [&](const Sampler& sampler, bool training) {
    kinds.insert({sampler.count(0), training});
    if (job.has_epochs()) kinds.insert({sampler.count(sampler.steps() - 1), training});
  };
  add(job.timed_sampler(), job.is_training);
  if (job.evaluates()) add(job.evaluation_sampler(), false);
  if (!job.is_training) {
    for (const int64_t batch : latency_batches(job)) kinds.insert({batch, false});
  }
  return kinds;
}

Steps::Steps(const World& world, const Job& job, Device& device, Trainer& trainer)
    : world_(world), job_(job), device_(device), trainer_(trainer), sampler_(job.timed_sampler()) {}

BatchRequest Steps::images_at(int64_t step) {
  const int64_t epoch = step / sampler_.steps();
  return {sampler_.indices(epoch, step % sampler_.steps()), epoch, job_.is_training};
}

Step Steps::at(int64_t step) {
  const int64_t images = sampler_.global_count(step % sampler_.steps());
  Random random =
      Random(job_.options.seed).fork(kDropoutStream).fork(step).fork(job_.sharding.rank);
  return {.training = job_.is_training,
          .split = job_.timed_split,
          .images = images_at(step),
          .controls = {static_cast<float>(job_.learning_rate(step)), 1 / static_cast<float>(images),
                       static_cast<uint32_t>(random.next())},
          .repeats_images = job_.data.is_synthetic,
          .may_replay = images == job_.sharding.global_batch()};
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
  job_.timed_split->take_skipped();
}

double Steps::warm_up(bool captures) {
  const std::optional<int64_t> asked = job_.options.warmup;
  // Capturing, profiling and sizing the run each need a step even when no warm-up is wanted.
  if (asked == 0 && !captures && !job_.options.profiles() && job_.total_steps()) return 0;
  liveness().begin("warm-up");
  const std::vector<float> statistics = trainer_.memory().read(Region::kStatistics);
  double step_seconds = untimed(1, 0);
  // A GPU loads kernels on first use, so the last, shorter step must not be new in the window.
  const int64_t last = sampler_.steps() - 1;
  if (device_.is_cuda && job_.has_epochs() &&
      sampler_.global_count(last) != sampler_.global_count(0)) {
    untimed(1, last);
  }
  if (captures && sampler_.global_count(0) == job_.sharding.global_batch()) trainer_.capture();
  if (device_.is_cuda) step_seconds = untimed(1, 0);
  const int64_t more =
      asked ? *asked - 1
            : std::min(kMostWarmUpSteps, static_cast<int64_t>(kWarmUpSeconds / step_seconds));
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
