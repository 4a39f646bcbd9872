#include "harness/step/trainer.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "base/liveness.h"

namespace trainbench {
namespace {

std::string show_bytes(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return fmt::format("{:.1f} GB", size / 1e9);
  return size >= 1e6 ? fmt::format("{:.1f} MB", size / 1e6) : fmt::format("{:.1f} kB", size / 1e3);
}

}  // namespace

Trainer::Trainer(Backend& backend, Communicator* communicator, const Network& network,
                 const ParameterLayout& layout, const TrainerOptions& options)
    : backend_(backend),
      communicator_(communicator),
      main_kind_{options.compile.batch, options.compile.training},
      bound_(compile_all(network, layout, options)),
      memory_(backend, layout, options.compile, checked_sizes(options)) {
  for (auto& [kind, bound] : bound_) {
    bound.launches = backend.bind(memory_.bind(bound.program),
                                  kind == main_kind_ ? options.tuning : Tuning::kOff);
    liveness().tick();
  }
}

std::map<StepKind, Trainer::Bound> Trainer::compile_all(const Network& network,
                                                        const ParameterLayout& layout,
                                                        const TrainerOptions& options) {
  std::map<StepKind, Bound> all;
  for (const StepKind& kind : options.kinds) {
    CompileOptions each = options.compile;
    // cuDNN's fused engines were checked against the plain path at the main batch size only.
    if (kind.batch != each.batch)
      each.schedule.fusion = std::min(each.schedule.fusion, Fusion::kKernels);
    each.batch = kind.batch;
    each.training = kind.training;
    all[kind].program = compile(network, layout, each);
  }
  return all;
}

RegionBytes Trainer::checked_sizes(const TrainerOptions& options) const {
  RegionBytes sizes{};
  for (const auto& [kind, bound] : bound_) {
    std::ranges::transform(sizes, bound.program.region_bytes, sizes.begin(), std::ranges::max);
  }
  const int64_t needed = std::reduce(sizes.begin(), sizes.end());
  const int64_t available = backend_.free_bytes() / options.sharers;
  if (needed > available) {
    throw InputError("--batch-size {} needs {} of memory, but {} is free for this rank",
                     options.compile.batch, show_bytes(needed), show_bytes(available));
  }
  return sizes;
}

void Trainer::run(const Step& step) {
  const StepKind kind{std::ssize(step.images.indices), step.training};
  const Bound& bound = bound_.at(kind);
  stage(bound, step);
  if (step.next_images) step.split->prefetch(*step.next_images);
  if (bound.replay && step.may_replay && step.observer == nullptr) {
    bound.replay();
  } else {
    execute(bound, step.observer);
  }
  backend_.pace();
  liveness().tick();
}

void Trainer::capture(const StepKind& kind) {
  const auto found = bound_.find(kind);
  if (found == bound_.end()) return;
  found->second.replay = backend_.capture([this, found] { execute(found->second, nullptr); });
}

void Trainer::stage(const Bound& bound, const Step& step) {
  const Program& program = bound.program;
  const bool has_images = !program.inputs.empty() && (!step.repeats_images || staged_ != &bound);
  staged_ = &bound;
  const auto fill = [&](std::byte* input) {
    std::memcpy(input, &step.controls, sizeof(StepControls));
    if (!has_images) return;
    step.split->load(step.images,
                     reinterpret_cast<int32_t*>(
                         input + program.tensors[program.inputs.at("labels")].offset_bytes),
                     input + program.tensors[program.inputs.at("pixels")].offset_bytes);
  };
  // By reference, so that wrapping it allocates nothing.
  backend_.stage(memory_.address(Region::kInput),
                 has_images ? program.bytes(Region::kInput) : int64_t{sizeof(StepControls)},
                 std::cref(fill));
}

void Trainer::execute(const Bound& bound, StepObserver* observer) {
  const Program& program = bound.program;
  const bool sums = communicator_ != nullptr && !program.buckets.empty();
  const auto launch = [&](size_t index) {
    if (observer != nullptr) observer->before_op(program, index);
    bound.launches[index]();
    if (observer != nullptr) observer->after_op(program, index);
    liveness().tick();
  };
  backend_.mark(Phase::kInput);
  size_t bucket = 0;
  for (size_t index = 0; index < program.update_begin; ++index) {
    launch(index);
    if (!sums) continue;
    for (; bucket < program.buckets.size() && program.buckets[bucket].ready_after == index + 1;
         ++bucket) {
      start_allreduce(program, bucket, observer);
    }
    communicator_->poll();
  }
  backend_.mark(Phase::kCompute);
  if (sums) {
    if (observer != nullptr) observer->before_join();
    communicator_->finish();
    backend_.join_communication();
    backend_.mark(Phase::kAllreduce);
  }
  for (size_t index = program.update_begin; index < program.ops.size(); ++index) launch(index);
  if (program.update_begin < program.ops.size()) backend_.mark(Phase::kUpdate);
}

void Trainer::start_allreduce(const Program& program, size_t bucket, StepObserver* observer) {
  const Tensor& gradients = program.tensors[program.buckets[bucket].gradients];
  Element element = Element::kF32;
  if (gradients.type != DataType::kF32)
    element = gradients.type == DataType::kF16 ? Element::kF16 : Element::kBf16;
  void* stream = backend_.fork_communication();
  if (observer != nullptr) observer->before_allreduce(bucket);
  communicator_->start(memory_.address(gradients.region) + gradients.offset_bytes,
                       gradients.shape.elements(), element, stream);
  if (observer != nullptr) observer->after_allreduce(bucket);
}

}  // namespace trainbench
