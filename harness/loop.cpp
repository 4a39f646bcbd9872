#include "harness/loop.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/clock.h"
#include "base/pulse.h"
#include "base/random.h"

namespace trainbench {
namespace {

constexpr double kWarmUpSeconds = 1;
constexpr int64_t kMostWarmUpSteps = 200;
constexpr double kReportSeconds = 0.2;  // Printing a loss waits for the device, so it is kept rare.
constexpr int64_t kLoggedSteps = 10;

double slowest(const World& world, double seconds) {
  return std::ranges::max(world.all_gather(seconds));
}

}  // namespace

std::set<StepKind> step_kinds(const Job& job) {
  std::set<StepKind> kinds;
  const auto add = [&](const Sampler& sampler, bool training) {
    kinds.insert({sampler.count(0), training});
    if (job.has_epochs()) kinds.insert({sampler.count(sampler.steps() - 1), training});
  };
  add(job.timed_sampler(), job.is_training);
  if (job.evaluates()) add(job.evaluation_sampler(), false);
  return kinds;
}

Loop::Loop(Session& session, const Job& job, Device& device, Trainer& trainer, ProgressBar& bar)
    : session_(session),
      job_(job),
      backend_(*device.backend),
      trainer_(trainer),
      bar_(bar),
      sampler_(job.timed_sampler()),
      is_cuda_(device.is_cuda) {}

Step Loop::timed_step(int64_t step) {
  const int64_t epoch = step / sampler_.steps();
  const int64_t position = step % sampler_.steps();
  const int64_t images = sampler_.global_count(position);
  Random random =
      Random(job_.options.seed).fork(kDropoutStream).fork(step).fork(job_.sharding.rank);
  return {.training = job_.is_training,
          .split = job_.timed_split,
          .images = {sampler_.indices(epoch, position), epoch},
          .controls = {static_cast<float>(job_.learning_rate(step)), 1 / static_cast<float>(images),
                       static_cast<uint32_t>(random.next())},
          .repeats_images = job_.data.is_synthetic,
          .may_replay = images == job_.sharding.global_batch()};
}

// Returns the time once this rank's device is idle and every other rank's is too.
double Loop::settle() {
  backend_.synchronize();
  session_.world.barrier();
  return now_seconds();
}

// A rate of zero does all of a step's work and moves no weight, so none needs saving.
double Loop::untimed_steps(int64_t count, int64_t position, StepObserver* observer) {
  Step step = timed_step(position);
  step.controls.learning_rate = 0;
  step.observer = observer;
  const double start = settle();
  for (int64_t i = 0; i < count; ++i) trainer_.run(step);
  return slowest(session_.world, settle() - start) / static_cast<double>(count);
}

void Loop::restore(const std::vector<float>& statistics) {
  trainer_.memory().write(Region::kStatistics, statistics);
  trainer_.memory().forget_steps();
}

double Loop::warm_up(bool captures) {
  const std::optional<int64_t> asked = job_.options.warmup;
  // Capturing, profiling and sizing the run each need a step even when no warm-up is wanted.
  if (asked == 0 && !captures && !job_.options.profiles() && job_.total_steps()) return 0;
  pulse().begin("warm-up");
  bar_.say("warming up");
  const std::vector<float> statistics = trainer_.memory().read(Region::kStatistics);
  double step_seconds = untimed_steps(1, 0);
  // A GPU loads kernels on first use, so the last, shorter step must not be new in the window.
  const int64_t last = sampler_.steps() - 1;
  if (is_cuda_ && job_.has_epochs() && sampler_.global_count(last) != sampler_.global_count(0)) {
    untimed_steps(1, last);
  }
  if (captures && sampler_.global_count(0) == job_.sharding.global_batch()) trainer_.capture();
  if (is_cuda_) step_seconds = untimed_steps(1, 0);
  const int64_t more =
      asked ? *asked - 1
            : std::min(kMostWarmUpSteps, static_cast<int64_t>(kWarmUpSeconds / step_seconds));
  if (more > 0) step_seconds = untimed_steps(more, 0);
  restore(statistics);
  return step_seconds;
}

void Loop::rehearse(int64_t steps, StepObserver& observer) {
  pulse().begin("profiling");
  const std::vector<float> statistics = trainer_.memory().read(Region::kStatistics);
  untimed_steps(steps, 0, &observer);
  restore(statistics);
}

Measurement Loop::measure(int64_t total_steps, GpuMonitor& monitor, LogPrinter& log) {
  Measurement result;
  while (result.steps < total_steps) {
    monitor.open_window();
    run_epoch(std::min(sampler_.steps(), total_steps - result.steps), total_steps, result, log);
    monitor.close_window();
    if (!std::isfinite(result.last_epoch.loss_sum)) break;
    if (job_.evaluates()) result.evaluation = evaluate();
    if (!job_.is_training) result.evaluation = result.last_epoch;
    bar_.clear();
    if (const std::optional<Score>& score = result.evaluation) {
      log.evaluation({score->loss(), std::llround(score->correct), std::llround(score->images)});
    }
  }
  return result;
}

void Loop::run_epoch(int64_t steps, int64_t total_steps, Measurement& result, LogPrinter& log) {
  pulse().begin(job_.is_training ? "training" : "inference");
  const std::string label = job_.has_epochs()
                                ? fmt::format("epoch {}/{}", (result.steps / sampler_.steps()) + 1,
                                              divide_up(total_steps, sampler_.steps()))
                                : std::string(job_.model.name);
  const bool logs = session_.world.is_root() && !job_.options.log_format.empty();
  // How far the epoch has come, in time, in all ranks' images, and in this rank's.
  struct Point {
    double time = 0;
    int64_t images = 0;
    int64_t own_images = 0;
    double own_loss_sum = 0;
  };
  const double start = settle();
  backend_.take_phase_seconds();
  Point now{start};
  Point reported = now;
  Point logged = now;
  for (int64_t position = 0; position < steps; ++position) {
    pulse().step = result.steps + 1;
    const Step step = timed_step(result.steps);
    trainer_.run(step);
    const bool is_last = position + 1 == steps;
    ++result.steps;
    // The host runs a step ahead of a GPU, so what has just ended there is the step before.
    const auto time_step = [&] {
      const double before = std::exchange(now.time, now_seconds());
      result.step_times.add(now.time - before);
    };
    if (!is_cuda_ || position > 0) time_step();
    if (is_cuda_ && is_last) {
      backend_.synchronize();
      time_step();
    }
    now.images += sampler_.global_count(position);
    now.own_images += std::ssize(step.images.indices);

    const bool is_due =
        (position + 1) % kLoggedSteps == 0 && now.time - logged.time >= kReportSeconds;
    if (logs && (is_due || is_last)) {
      now.own_loss_sum = trainer_.memory().state().loss_sum;
      bar_.clear();
      log.progress({result.steps, now.images,
                    static_cast<double>(now.images - logged.images) / (now_seconds() - logged.time),
                    (now.own_loss_sum - logged.own_loss_sum) /
                        static_cast<double>(now.own_images - logged.own_images)});
      logged = now;
      logged.time = now_seconds();
    }
    if (session_.world.is_root() && now.time - reported.time >= kReportSeconds) {
      reported = now;
      const double images = result.images + static_cast<double>(now.images);
      const double seconds = result.seconds + (now.time - start);
      bar_.show(label, position + 1, steps, now.time - start, images / seconds);
      session_.journal.edit([&](Record& record) {
        record.metrics.update(
            {{"images", images}, {"steps", result.steps}, {"images_per_sec", images / seconds}});
      });
    }
  }
  const double seconds = slowest(session_.world, settle() - start);
  std::ranges::transform(result.phase_seconds, backend_.take_phase_seconds(),
                         result.phase_seconds.begin(), std::plus());
  result.last_epoch = take_score(now.own_images);
  result.images += result.last_epoch.images;
  result.seconds += seconds;
  bar_.clear();
  if (steps == sampler_.steps()) result.epoch_seconds.push_back(seconds);
  // A stretch that is not a whole epoch must not be read as an epoch's time.
  if (steps == sampler_.steps() && job_.is_training) {
    log.epoch_end({result.steps, seconds, result.last_epoch.loss(), result.last_epoch.accuracy()});
  }
}

Score Loop::take_score(int64_t own_images) {
  const StepState state = trainer_.memory().take_state();
  std::array sums = {state.loss_sum, static_cast<double>(state.correct),
                     static_cast<double>(own_images)};
  session_.world.sum(sums);
  Score score{sums[0], sums[1], sums[2]};
  if (std::isfinite(score.loss_sum)) return score;
  const std::vector<double> losses = session_.world.all_gather(state.loss_sum);
  const auto is_faulty = [](double loss) { return !std::isfinite(loss); };
  if (losses.size() > 1 && std::ranges::count_if(losses, is_faulty) == 1) {
    score.faulty_rank = static_cast<int>(std::ranges::find_if(losses, is_faulty) - losses.begin());
  }
  return score;
}

// Rank 0's running statistics are the model's, as under PyTorch's DistributedDataParallel.
void Loop::share_statistics() {
  std::vector<float> statistics = trainer_.memory().read(Region::kStatistics);
  session_.world.broadcast(std::as_writable_bytes(std::span(statistics)));
  trainer_.memory().write(Region::kStatistics, statistics);
}

Score Loop::evaluate() {
  pulse().begin("evaluation");
  bar_.say("evaluating");
  share_statistics();
  Sampler sampler = job_.evaluation_sampler();
  int64_t own_images = 0;
  for (int64_t position = 0; position < sampler.steps(); ++position) {
    trainer_.run({.training = false,
                  .split = job_.data.evaluation.get(),
                  .images = {sampler.indices(0, position)}});
    own_images += sampler.count(position);
  }
  return take_score(own_images);
}

}  // namespace trainbench
