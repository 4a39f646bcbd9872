// Warm-up, the timed epochs and evaluation, on one rank.
#pragma once

#include "harness/gpu_monitor.h"
#include "harness/job.h"
#include "harness/progress_bar.h"
#include "harness/timing.h"
#include "harness/trainer.h"
#include "results/log_printer.h"

namespace trainbench {

// Totals over all ranks.
struct Score {
  double loss_sum = 0;
  double correct = 0;
  double images = 0;
  std::optional<int> faulty_rank;  // The only one whose loss was not finite, if there is just one.

  [[nodiscard]] double loss() const { return loss_sum / images; }
  [[nodiscard]] double accuracy() const { return correct / images; }
};

struct Measurement {
  int64_t steps = 0;
  double images = 0;
  double seconds = 0;                 // The timed window: all epochs, without evaluation.
  std::vector<double> epoch_seconds;  // Of the whole ones.
  StepTimes step_times;
  PhaseSeconds phase_seconds{};  // This rank's.
  Score last_epoch;
  std::optional<Score> evaluation;
};

// Every kind of step that the job will run on this rank.
std::set<StepKind> step_kinds(const Job& job);

class Loop {
 public:
  Loop(Session& session, const Job& job, Device& device, Trainer& trainer, ProgressBar& bar);

  // Returns a step's time, or 0 if none was run. The model is left as it was found.
  double warm_up(bool captures);
  // Steps that an observer watches, which also leave the model as it was.
  void rehearse(int64_t steps, StepObserver& observer);
  // Stops early at a loss that is not finite.
  Measurement measure(int64_t total_steps, GpuMonitor& monitor, LogPrinter& log);

 private:
  Step timed_step(int64_t step);
  double untimed_steps(int64_t count, int64_t position, StepObserver* observer = nullptr);
  void restore(const std::vector<float>& statistics);
  void run_epoch(int64_t steps, int64_t total_steps, Measurement& result, LogPrinter& log);
  void share_statistics();
  Score evaluate();
  Score take_score(int64_t own_images);
  double settle();

  Session& session_;
  const Job& job_;
  Backend& backend_;
  Trainer& trainer_;
  ProgressBar& bar_;
  Sampler sampler_;
  bool is_cuda_;
};

}  // namespace trainbench
