// Saves the tensors that a capture asks for, as the timed steps run.
#pragma once

#include "harness/capture/capture_plan.h"
#include "harness/plan/run_plan.h"
#include "harness/state/weights_file.h"
#include "harness/step/trainer.h"

namespace trainbench {

class TensorRecorder {
 public:
  // Throws InputError if the capture selects nothing, or if its folder holds another run's tensors.
  TensorRecorder(const RunPlan& plan, bool resumes);

  // Runs the step. Weights are saved as it finds them, and all else as it leaves them.
  void run(Trainer& trainer, const Step& step, int64_t number);

 private:
  struct Source {
    std::string name;
    std::string_view kind;
    Region region;
    const Parameter* parameter = nullptr;
    std::vector<const Collection*> collections;
  };
  class Snapshot;
  void list_sources();
  void add(Source source);

  CapturePlan capture_;
  const RunPlan& plan_;
  std::vector<Source> sources_;  // In the order that a step comes to them.
};

}  // namespace trainbench
