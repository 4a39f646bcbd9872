#include "harness/measure/progress_reporter.h"

#include <fmt/core.h>

#include <cmath>

#include "base/clock.h"

namespace trainbench {
namespace {

constexpr double kReportSeconds = 0.2;  // Printing a loss waits for the device, so it is kept rare.
constexpr int64_t kLoggedSteps = 10;

}  // namespace

ProgressReporter::ProgressReporter(Session& session, const RunPlan& plan, const ModelMemory& memory,
                                   ProgressBar& bar, LogPrinter& log, int64_t total_steps)
    : session_(session),
      plan_(plan),
      memory_(memory),
      bar_(bar),
      log_(log),
      total_steps_(total_steps),
      epoch_steps_(plan.data.has_epochs ? plan.data.epoch_steps() : total_steps) {
  log.start(session.journal.snapshot(),
            {divide_up(total_steps, epoch_steps_),
             plan.data.has_epochs ? plan.data.epoch_size
                                  : total_steps * plan.data.sharding.global_batch()});
}

void ProgressReporter::begin_stretch(const Point& start, int64_t steps, const Totals& earlier) {
  const int64_t epoch = start.step / epoch_steps_;
  label_ = plan_.data.has_epochs
               ? fmt::format("epoch {}/{}", epoch + 1, divide_up(total_steps_, epoch_steps_))
               : std::string(plan_.model.name);
  epoch_first_step_ = epoch * epoch_steps_;
  if (plan_.is_training && (earlier.steps == 0 || start.step == epoch_first_step_))
    log_.enter_epoch(epoch, epoch_first_step_, start.step);
  last_step_ = start.step + steps;
  earlier_ = earlier;
  start_ = logged_ = start;
  logged_loss_sum_ = 0;
  shown_at_ = start.time;
}

void ProgressReporter::after_step(const Point& now) {
  if (!session_.world.is_root()) return;
  const int64_t position = now.step - epoch_first_step_;
  const bool is_due = position % kLoggedSteps == 0 && now.time - logged_.time >= kReportSeconds;
  if (!plan_.files.log_format.empty() && (is_due || now.step == last_step_)) log_progress(now);
  if (now.time - shown_at_ < kReportSeconds) return;
  shown_at_ = now.time;
  const int64_t steps = earlier_.steps + (now.step - start_.step);
  const double images = earlier_.images + static_cast<double>(now.images);
  const double seconds = earlier_.seconds + (now.time - start_.time);
  bar_.show(label_, position, std::min(epoch_steps_, total_steps_ - epoch_first_step_),
            seconds * static_cast<double>(position) / static_cast<double>(steps), images / seconds);
  session_.journal.edit([&](Record& record) {
    record.metrics.update(
        {{"images", images}, {"steps", steps}, {"images_per_sec", images / seconds}});
  });
}

void ProgressReporter::log_progress(const Point& now) {
  const double loss_sum = memory_.state().loss_sum;
  bar_.clear();
  log_.progress(
      {now.step,
       ((start_.step - epoch_first_step_) * plan_.data.sharding.global_batch()) + now.images,
       static_cast<double>(now.images - logged_.images) / (now_seconds() - logged_.time),
       (loss_sum - logged_loss_sum_) /
           static_cast<double>(std::max<int64_t>(now.own_images - logged_.own_images, 1))});
  logged_ = now;
  logged_.time = now_seconds();
  logged_loss_sum_ = loss_sum;
}

void ProgressReporter::end_epoch(int64_t step, double seconds, const Score& score) {
  bar_.clear();
  log_.epoch_end({step, seconds, score.loss(), score.accuracy()});
}

void ProgressReporter::evaluated(const Score& score) {
  bar_.clear();
  log_.evaluation({score.loss(), std::llround(score.correct), std::llround(score.images)});
}

}  // namespace trainbench
