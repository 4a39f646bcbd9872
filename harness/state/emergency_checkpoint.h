// Writes a last checkpoint when the watchdog is about to end the job.
#pragma once

#include "harness/state/checkpoint.h"

namespace trainbench {

// For rank 0. It needs no collective, since the other ranks have the same weights.
// NOLINTNEXTLINE(misc-multiple-inheritance): both bases are interfaces with no state.
class EmergencyCheckpoint final : public LoopListener, StepObserver {
 public:
  EmergencyCheckpoint(const Checkpoints& checkpoints, const Steps& steps);
  ~EmergencyCheckpoint() override;

  void before_step(const LoopState& loop, Step& step) override;
  void before_evaluation_step(int64_t position) override;

 private:
  void before_op(const Program& program, size_t index) override;
  [[noreturn]] void save_and_stop();

  const Checkpoints& checkpoints_;
  const Steps& steps_;
  Progress progress_;  // With start_, where to go back to.
  StepStart start_;
};

}  // namespace trainbench
