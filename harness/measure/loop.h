// The timed epochs, with evaluation and checkpoints between them, on one rank.
#pragma once

#include "harness/capture/recorder.h"
#include "harness/device/gpu_monitor.h"
#include "harness/measure/progress_reporter.h"
#include "harness/measure/timing.h"
#include "harness/state/emergency_checkpoint.h"
#include "harness/step/steps.h"

namespace trainbench {

// Times and counts are this launch's alone, also when it resumed another's work.
struct Measurement {
  int64_t steps = 0;
  double images = 0;
  double seconds = 0;                 // The timed window: without evaluation and checkpoints.
  std::vector<double> epoch_seconds;  // Of the whole ones.
  StepTimes step_times;
  PhaseSeconds phase_seconds{};  // This rank's.
  SkippedImages skipped;         // This rank's.
  Progress progress;
  std::optional<Score> evaluation;
  bool has_reached_target = false;
};

// The last two may be null.
struct LoopParts {
  Session& session;
  const RunPlan& plan;
  Device& device;
  Trainer& trainer;
  Steps& steps;
  GpuMonitor& monitor;
  ProgressReporter& reporter;
  const Checkpoints* checkpoints;
  TensorRecorder* recorder;
};

// Stops early at the target accuracy, and at a loss that is not finite.
Measurement measure(const LoopParts& parts, const Progress& start, int64_t total_steps);

}  // namespace trainbench
