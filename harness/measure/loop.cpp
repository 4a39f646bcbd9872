#include "harness/measure/loop.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/clock.h"
#include "base/liveness.h"
#include "base/text/text.h"

namespace trainbench {
namespace {

constexpr size_t kMostBadImagesNamed = 3;

class Loop : LoopParts {
 public:
  Loop(const LoopParts& parts, const Progress& start)
      : LoopParts(parts), result_{.progress = start}, progress_(result_.progress) {
    if (checkpoints != nullptr && session.world.is_root())
      emergency_checkpoint_.emplace(*checkpoints, trainer.memory());
  }

  Measurement run(int64_t total_steps) {
    // A checkpoint is written before the evaluation that follows its step.
    const bool is_between_epochs = progress_.steps > 0 && position() == 0;
    if (progress_.steps >= total_steps ||
        (is_between_epochs && std::isfinite(plan.length.target_accuracy)))
      evaluate();
    while (progress_.steps < total_steps && !result_.has_reached_target) {
      run_epoch(std::min(total_steps, progress_.steps - position() + epoch_steps()));
      if (has_diverged()) break;
      evaluate();
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] int64_t epoch_steps() const { return steps.sampler().steps(); }
  [[nodiscard]] int64_t position() const { return progress_.steps % epoch_steps(); }
  [[nodiscard]] bool has_diverged() const { return !std::isfinite(progress_.epoch.loss_sum); }

  void run_epoch(int64_t end) {
    // A stretch that is not a whole epoch must not be read as an epoch's time.
    const bool is_whole = end - progress_.steps == epoch_steps();
    if (position() == 0) progress_.epoch = {};
    double seconds = 0;
    while (progress_.steps < end) {
      const int64_t interval = plan.files.checkpoint_steps > 0 ? plan.files.checkpoint_steps : end;
      seconds +=
          run_stretch(std::min(end - progress_.steps, interval - (progress_.steps % interval)));
      if (progress_.steps < end && has_diverged()) return;
      write_checkpoint();
    }
    if (is_whole) result_.epoch_seconds.push_back(seconds);
    if (is_whole && plan.is_training) reporter.end_epoch(end, seconds, progress_.epoch);
  }

  // One part of the timed window. No image is prepared before it opens, and none is left ready
  // when it closes. Returns its length.
  double run_stretch(int64_t count) {
    liveness().begin(plan.is_training ? "training" : "inference");
    Backend& backend = *device.backend;
    monitor.open_window();
    const ProgressReporter::Point start{steps.synchronize_ranks(), progress_.steps};
    backend.take_phase_seconds();
    reporter.begin_stretch(start, count, {result_.steps, result_.images, result_.seconds});
    ProgressReporter::Point now = start;
    const auto time_step = [&] {
      const double before = std::exchange(now.time, now_seconds());
      result_.step_times.add(now.time - before);
    };
    for (int64_t done = 1; done <= count; ++done) {
      run_step(now, now.time - start.time, done < count);
      // The host runs a step ahead of a GPU, so what has just ended there is the step before.
      if (!device.traits.is_asynchronous || done > 1) time_step();
      if (device.traits.is_asynchronous && done == count) {
        backend.synchronize();
        time_step();
      }
      reporter.after_step(now);
    }
    const double seconds = steps.seconds_since(start.time);
    monitor.close_window();
    std::ranges::transform(result_.phase_seconds, backend.take_phase_seconds(),
                           result_.phase_seconds.begin(), std::plus());
    const Score score = take_score(*plan.data.timed_split, now.own_images);
    result_.steps += count;
    result_.images += score.images;
    result_.seconds += seconds;
    progress_.steps += count;
    progress_.seconds += seconds;
    progress_.epoch += score;
    return seconds;
  }

  void run_step(ProgressReporter::Point& now, double seconds, bool has_next) {
    liveness().step = now.step + 1;
    Step step = steps.at(now.step);
    const int64_t place = now.step % epoch_steps();
    if (has_next && !step.repeats_images) step.next_images = steps.images_at(now.step + 1);
    if (emergency_checkpoint_) {
      Progress reached = progress_;
      reached.steps = now.step;
      reached.seconds += seconds;
      emergency_checkpoint_->before_step(reached, now.own_images, !device.traits.is_asynchronous);
      if (!device.traits.is_asynchronous) step.observer = &*emergency_checkpoint_;
    }
    if (recorder != nullptr) {
      recorder->run(trainer, step, now.step);
    } else {
      trainer.run(step);
    }
    ++now.step;
    now.images += steps.sampler().global_count(place);
    now.own_images += std::ssize(step.images.indices);
  }

  Score take_score(Split& split, int64_t own_images) {
    const SkippedImages skipped = split.take_skipped();
    result_.skipped.replaced += skipped.replaced;
    result_.skipped.unlabelled += skipped.unlabelled;
    Strings& named = result_.skipped.examples;
    for (const std::string& example : skipped.examples) {
      if (named.size() < kMostBadImagesNamed && !includes(named, example)) named.push_back(example);
    }
    return Score::of(trainer.memory().take_state(), own_images, skipped.unlabelled)
        .over_ranks(session.world);
  }

  void write_checkpoint() {
    if (checkpoints == nullptr) return;
    liveness().begin("writing a checkpoint");
    session.world.run_and_share_errors([&] {
      // A model that diverged is reported with the measurement.
      if (emergency_checkpoint_)
        std::ignore =
            checkpoints->write(trainer.memory(), progress_, StepStart::of(trainer.memory()));
    });
  }

  void evaluate() {
    if (!plan.is_training) result_.evaluation = progress_.epoch;
    if (plan.evaluates()) {
      const double start = steps.synchronize_ranks();
      result_.evaluation = score_evaluation_images();
      progress_.seconds += steps.seconds_since(start);
    }
    if (!result_.evaluation) return;
    reporter.evaluated(*result_.evaluation);
    result_.has_reached_target = std::isfinite(result_.evaluation->loss_sum) &&
                                 result_.evaluation->accuracy() >= plan.length.target_accuracy;
  }

  Score score_evaluation_images() {
    liveness().begin("evaluation");
    reporter.say("evaluating");
    // Rank 0's running statistics are the model's, as under PyTorch's DistributedDataParallel.
    std::vector<float> statistics = trainer.memory().read(Region::kStatistics);
    session.world.broadcast(std::as_writable_bytes(std::span(statistics)));
    trainer.memory().write(Region::kStatistics, statistics);
    Sampler sampler = plan.evaluation_sampler();
    int64_t own_images = 0;
    for (int64_t place = 0; place < sampler.steps(); ++place) {
      EmergencyCheckpoint::stop_if_asked();
      Step step{.training = false,
                .split = plan.data.set.evaluation.get(),
                .images = {sampler.indices(0, place)}};
      if (place + 1 < sampler.steps()) step.next_images = {sampler.indices(0, place + 1)};
      trainer.run(step);
      own_images += sampler.count(place);
    }
    return take_score(*plan.data.set.evaluation, own_images);
  }

  Measurement result_;
  Progress& progress_;
  std::optional<EmergencyCheckpoint> emergency_checkpoint_;
};

}  // namespace

Measurement measure(const LoopParts& parts, const Progress& start, int64_t total_steps) {
  return Loop(parts, start).run(total_steps);
}

}  // namespace trainbench
