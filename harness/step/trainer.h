// The step, written once for every device: run to a bucket, start its sum, go on, join, update.
#pragma once

#include <compare>
#include <set>

#include "datasets/dataset.h"
#include "distributed/communicator.h"
#include "graph/compiler/compile.h"
#include "harness/step/model_memory.h"

namespace trainbench {

// Each kind of step is a program of its own.
struct StepKind {
  int64_t batch = 0;
  bool training = true;

  auto operator<=>(const StepKind&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct TrainerOptions {
  CompileOptions compile;    // Of the main kind of step, the only one that is tuned.
  std::set<StepKind> kinds;  // Every kind that will run.
  Tuning tuning = Tuning::kOff;
  int sharers = 1;  // Ranks that draw on the device's memory.
};

// Hears of each part of a step just before it is queued.
class StepObserver {
 public:
  virtual ~StepObserver() = default;
  virtual void before_op(const Program& program, size_t index) = 0;
  virtual void after_op(const Program& /*program*/, size_t /*index*/) {}
  virtual void before_allreduce(size_t /*bucket*/) {}
  virtual void after_allreduce(size_t /*bucket*/) {}
  virtual void before_join() {}
};

struct Step {
  bool training = true;
  Split* split = nullptr;
  BatchRequest images;
  std::optional<BatchRequest> next_images;  // To be made ready while this step runs.
  StepControls controls;
  bool repeats_images = false;  // The same as the last step of this kind, so they need no copy.
  // A rank may replay only when all do: NCCL cannot mix captured and plain calls.
  bool may_replay = false;
  StepObserver* observer = nullptr;
};

class Trainer {
 public:
  // Throws InputError, before allocating anything, if the model does not fit the device.
  // `communicator` may be null.
  Trainer(Backend& backend, Communicator* communicator, const Network& network,
          const ParameterLayout& layout, const TrainerOptions& options);

  ModelMemory& memory() { return memory_; }
  // Queues a step, and waits only so as not to run far ahead of the device.
  void run(const Step& step);
  // Records a kind of step for replay. It must have run once.
  void capture(const StepKind& kind);
  void capture() { capture(main_kind_); }
  [[nodiscard]] const Program& program(const StepKind& kind) const {
    return bound_.at(kind).program;
  }

 private:
  struct Bound {
    Program program;
    std::vector<Launch> launches;
    Launch replay;
  };
  static std::map<StepKind, Bound> compile_all(const Network& network,
                                               const ParameterLayout& layout,
                                               const TrainerOptions& options);
  [[nodiscard]] RegionBytes checked_sizes(const TrainerOptions& options) const;
  void stage(const Bound& bound, const Step& step);
  void execute(const Bound& bound, StepObserver* observer);
  void start_allreduce(const Program& program, size_t bucket, StepObserver* observer);

  Backend& backend_;
  Communicator* communicator_;
  StepKind main_kind_;
  std::map<StepKind, Bound> bound_;
  ModelMemory memory_;
  const Bound* staged_ = nullptr;
};

}  // namespace trainbench
