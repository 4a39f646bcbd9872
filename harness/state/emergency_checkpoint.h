// Writes a last checkpoint when the watchdog is about to end the job.
#pragma once

#include "harness/state/checkpoint.h"
#include "harness/step/trainer.h"

namespace trainbench {

// For rank 0. It needs no word with the other ranks, which have the same weights.
class EmergencyCheckpoint final : public StepObserver {
 public:
  EmergencyCheckpoint(const Checkpoints& checkpoints, const ModelMemory& memory);
  EmergencyCheckpoint(const EmergencyCheckpoint&) = delete;
  EmergencyCheckpoint& operator=(const EmergencyCheckpoint&) = delete;
  ~EmergencyCheckpoint() override;

  // Notes where to go back to. `progress` lacks the device's totals over `own_images`.
  // A CPU step can outlast the time that a launcher allows, so one that is observed is given up
  // half way: until the update, it has changed nothing but what StepStart holds.
  void before_step(const Progress& progress, int64_t own_images, bool is_observed);
  void before_op(const Program& program, size_t index) override;
  // For when the checkpoint is up to date: does not return if the job is ending.
  static void stop_if_asked();

 private:
  [[noreturn]] void save_and_stop();

  const Checkpoints& checkpoints_;
  const ModelMemory& memory_;
  Progress progress_;
  int64_t own_images_ = 0;
  StepStart start_;
};

}  // namespace trainbench
