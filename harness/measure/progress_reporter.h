// Tells how the timed steps are going: in the progress bar, the log and the record on disk.
#pragma once

#include "base/text/progress_bar.h"
#include "harness/plan/run_plan.h"
#include "harness/step/model_memory.h"
#include "harness/step/score.h"
#include "results/logs/log_printer.h"

namespace trainbench {

class ProgressReporter {
 public:
  // A place in a stretch of steps that nothing interrupts.
  struct Point {
    double time = 0;
    int64_t step = 0;        // Done since training began.
    int64_t images = 0;      // Of all ranks, since the stretch began.
    int64_t own_images = 0;  // This rank's.
  };
  // This launch's earlier stretches.
  struct Totals {
    int64_t steps = 0;
    double images = 0;
    double seconds = 0;
  };

  ProgressReporter(Session& session, const RunPlan& plan, const ModelMemory& memory,
                   ProgressBar& bar, LogPrinter& log, int64_t total_steps);

  void begin_stretch(const Point& start, int64_t steps, const Totals& earlier);
  void after_step(const Point& now);
  void say(const std::string& activity) { bar_.say(activity); }
  void end_epoch(int64_t step, double seconds, const Score& score);
  void evaluated(const Score& score);

 private:
  void log_progress(const Point& now);

  Session& session_;
  const RunPlan& plan_;
  const ModelMemory& memory_;
  ProgressBar& bar_;
  LogPrinter& log_;
  int64_t total_steps_;
  int64_t epoch_steps_;
  std::string label_;
  int64_t epoch_first_step_ = 0;
  int64_t last_step_ = 0;
  Totals earlier_;
  Point start_;
  Point logged_;
  double logged_loss_sum_ = 0;
  double shown_at_ = 0;
};

}  // namespace trainbench
