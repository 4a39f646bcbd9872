// Saves the tensors that a capture asks for, as the timed steps run.
#pragma once

#include "harness/measure/loop.h"
#include "harness/state/weights_file.h"

namespace trainbench {

class TensorRecorder final : public LoopListener {
 public:
  // Throws InputError if the capture selects nothing, or if its folder holds another run's tensors.
  TensorRecorder(const RunPlan& plan, bool resumes);

  // Weights are saved as the step finds them, and all else as it leaves them.
  void before_step(const LoopState& loop, Step& step) override;
  void after_step(const LoopState& loop) override;

 private:
  struct Source {
    std::string name;
    std::string_view kind;
    Region region;
    const Parameter* parameter = nullptr;
    const DataField* field = nullptr;
    std::vector<const Collection*> collections;
  };
  // The tensors of one step on one rank.
  struct Snapshot {
    Trainer& trainer;
    StepKind kind;
    int64_t step;
    StepState before;
    std::map<Region, std::vector<float>> regions;
    Strings order;
    TensorFile file;
  };
  void list_sources();
  void add(Source source);
  void take(const Source& source);
  std::vector<float> read(const Source& source);

  CapturePlan capture_;
  const RunPlan& plan_;
  int rank_ = plan_.data.sharding.rank;
  std::vector<DataField> fields_ = plan_.data.set.fields();
  std::vector<Source> sources_;  // In the order that a step comes to them.
  std::optional<Snapshot> snapshot_;
};

}  // namespace trainbench
