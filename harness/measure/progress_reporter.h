// Reports how the timed steps are going: in the progress bar, the log and the record on disk.
#pragma once

#include "base/text/progress_bar.h"
#include "harness/measure/loop.h"
#include "results/logs/log_printer.h"

namespace trainbench {

class ProgressReporter final : public LoopListener {
 public:
  ProgressReporter(Journal& journal, const RunPlan& plan, ProgressBar& bar, LogPrinter& log,
                   int64_t total_steps);

  void window_opens(const LoopState& loop) override;
  void after_step(const LoopState& loop) override;
  void epoch_ends(const Measurement& measured) override;
  void before_evaluation_step(int64_t position) override;
  void evaluated(const Score& score) override;

 private:
  void log_progress(const LoopState& loop);

  Journal& journal_;
  const RunPlan& plan_;
  ProgressBar& bar_;
  LogPrinter& log_;
  int64_t total_steps_;
  int64_t epoch_steps_;
  std::string label_;
  int64_t epoch_first_step_ = 0;
  TimedWindow logged_;  // As it was at the log's last line.
  double logged_loss_sum_ = 0;
  double shown_at_ = 0;
};

}  // namespace trainbench
