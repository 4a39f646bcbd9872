// The step that all devices share. When backward finishes a bucket of gradients, its allreduce
// starts while backward continues. The optimiser waits for all of them.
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
  CompileOptions compile;         // Of the main kind of step, the only one that is tuned.
  std::set<StepKind> kinds;       // Every kind that will run.
  std::vector<DataField> fields;  // What every step's split loads.
  Tuning tuning = Tuning::kOff;
  int sharers = 1;  // Ranks that draw on the device's memory.
};

// Is called before and after each part of a step is queued.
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
  BatchRequest batch;
  std::optional<BatchRequest> next_batch;  // To be made ready while this step runs.
  StepControls controls;
  bool repeats_batch = false;  // The same as the last step of this kind, so it needs no copy.
  // A rank may replay only when all do: NCCL cannot mix captured and plain calls.
  bool may_replay = false;
  StepObserver* observer = nullptr;

  [[nodiscard]] StepKind kind() const { return {std::ssize(batch.indices), training}; }
};

class Trainer {
 public:
  // Throws InputError, before allocating anything, if the model does not fit the device or the
  // data. `communicator` may be null.
  Trainer(Backend& backend, Communicator* communicator, const Network& network,
          const ParameterLayout& layout, const TrainerOptions& options);

  // Throws what the constructor would for a model that does not fit, and allocates nothing.
  static void require_room(const Backend& backend, const Network& network,
                           const ParameterLayout& layout, const TrainerOptions& options);

  ModelMemory& memory() { return memory_; }
  // Queues a step, and waits only so as not to run far ahead of the device.
  void run(const Step& step);
  // Records a kind of step for replay. It must have run once.
  void capture(const StepKind& kind);
  void capture() { capture(main_kind_); }
  // An input or an output of the step that has just run, which was of this kind.
  [[nodiscard]] std::vector<float> read(const StepKind& kind, const std::string& name) const;

 private:
  struct Bound {
    Program program;
    std::vector<int64_t> field_offsets;  // In Region::kInput.
    std::vector<Launch> launches;
    Launch replay;
  };
  static std::map<StepKind, Bound> compile_all(const Network& network,
                                               const ParameterLayout& layout,
                                               const TrainerOptions& options);
  static RegionBytes checked_sizes(const Backend& backend, const std::map<StepKind, Bound>& all,
                                   const TrainerOptions& options);
  void stage(const Bound& bound, const Step& step);
  void execute(const Bound& bound, StepObserver* observer);
  void start_allreduce(const Program& program, size_t bucket, StepObserver* observer);

  Backend& backend_;
  Communicator* communicator_;
  StepKind main_kind_;
  std::map<StepKind, Bound> bound_;
  ModelMemory memory_;
  std::vector<std::byte*> field_addresses_;  // Kept, so that a step allocates nothing.
  const Bound* staged_ = nullptr;
};

}  // namespace trainbench
