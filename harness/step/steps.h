// The steps of a run by their number, and the untimed runs of them that come before the window.
#pragma once

#include "harness/plan/run_plan.h"
#include "harness/step/trainer.h"

namespace trainbench {

// Every kind of step that the plan will run on this rank.
std::set<StepKind> step_kinds(const RunPlan& plan);

class Steps {
 public:
  Steps(const World& ranks, const RunPlan& work, Device& opened, Engine& built)
      : world(ranks), plan(work), device(opened), engine(built) {}

  const World& world;
  const RunPlan& plan;
  Device& device;
  Engine& engine;

  [[nodiscard]] const Sampler& sampler() const { return sampler_; }
  // Each is valid until a call for another epoch.
  Step at(int64_t step);
  BatchRequest batch_at(int64_t step);
  // Returns the time once this rank's device is idle and every other rank's is too.
  double synchronize_ranks();
  // The longest of the ranks' times since `start`, once all are idle.
  double seconds_since(double start);

  // These two zero the optimiser's state, and leave the model as they found it.
  // Returns a step's time, or 0 if none was run.
  double warm_up();
  void run_untimed(int64_t count, StepObserver& observer);

 private:
  double untimed(int64_t count, int64_t position, StepObserver* observer = nullptr);
  void restore(const std::vector<float>& statistics);

  Sampler sampler_ = plan.timed_sampler();
};

}  // namespace trainbench
