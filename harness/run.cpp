#include "harness/run.h"

#include <cmath>

#include "base/clock.h"
#include "base/liveness.h"
#include "base/system/files.h"
#include "base/text/console.h"
#include "datasets/images/photos/tree.h"
#include "graph/compiler/fusion/fuse.h"
#include "harness/capture/recorder.h"
#include "harness/measure/assessment.h"
#include "harness/measure/inference.h"
#include "harness/measure/profile.h"
#include "harness/measure/progress_reporter.h"
#include "harness/state/checkpoint.h"
#include "harness/tuning/tuner.h"

namespace trainbench {
namespace {

constexpr StepCount kProfiled{.fewest = 1, .most = 20, .seconds = 2};

void prepare_outputs(const RunOptions& options, const World& world) {
  const Artifacts& files = options.files;
  if (!files.rank_files.empty()) {
    make_folder(files.rank_files);
    write_file(fmt::format("{}/rank-{}", files.rank_files, world.rank()),
               fmt::format("{{\"rank\": {}, \"size\": {}}}\n", world.rank(), world.size()));
  }
  // First, since the other files may go there too.
  if (world.is_root() && !files.checkpoint.empty()) make_folder(files.checkpoint);
  const std::vector<NamedFile> named = options.named_files();
  for (const NamedFile& file : named) {
    if (!file.is_output || file.path.empty()) continue;
    refuse_overwrite(file, named);
    if (world.is_root()) require_writable(file.path);
  }
}

RunPlan& make_plan(Session& session, const RunOptions& options, const Device& device) {
  World& world = session.world;
  liveness().begin("reading the data");
  RunPlan* plan = nullptr;
  world.run_and_share_errors(
      [&] { plan = &session.keep<RunPlan>(resolve(options, device, world)); });
  const auto* images = std::get_if<ImageInfo>(&plan->data.set.info);
  if (world.is_root() && images != nullptr && images->photos) {
    for (const std::string& warning : images->photos->warnings) print_diagnostic("note", warning);
  }
  session.journal.edit([&](Record& record) {
    record.workload.update(plan->fields(kWorkload));
    record.settings.update(plan->fields(kSettings));
  });
  require_same_on_all_ranks(world, plan->fields(kRanksOnly), "options and data");
  return *plan;
}

StoredWeights starting_weights(const RunPlan& plan) {
  const std::string& path = plan.files.weights;
  if (!path.empty()) return read_state_dict(path, read_safetensors(path), plan.stored_layout);
  return {initial_weights(plan.stored_layout, plan.recipe.seed)};
}

void save(const RunPlan& plan, const ModelMemory& memory, const Progress& progress) {
  const std::string& path = plan.files.save;
  // A diverged model must not replace the file, which may be the one that the run started from.
  if (!std::isfinite(progress.epoch.loss_sum) || !memory.weights_digest()) {
    print_diagnostic("note", fmt::format("{} was not written, since the model diverged", path));
  } else if (plan.is_training) {
    const int64_t batches = progress.earlier_batches + progress.steps;
    write_safetensors(path, state_dict(plan.layout, {memory.weights(), batches}));
  } else {
    // The device's weights are folded.
    write_safetensors(path, state_dict(plan.stored_layout, starting_weights(plan)));
  }
}

void profile(const World& world, const RunPlan& plan, Device& device, Steps& steps,
             double step_seconds, std::FILE* results) {
  Profiler profiler(*device.backend, device.traits.is_asynchronous);
  steps.run_untimed(kProfiled.at(step_seconds), profiler);
  profiler.finish();
  if (plan.files.profile) {
    // On all ranks at once, since those that share a host share its memory bandwidth.
    const Ceilings ceilings = measure_ceilings(*device.backend, device.type());
    if (world.is_root()) print_output(profiler.table(ceilings), results);
  }
  if (plan.files.trace.empty()) return;
  const Strings events =
      world.all_gather(profiler.trace_events(world.rank(), world.describe(world.rank())));
  if (world.is_root()) write_file(plan.files.trace, merged_trace(events));
}

}  // namespace

void run(Session& session, const RunOptions& options, LogPrinter& log, std::FILE* results) {
  World& world = session.world;
  ProgressBar bar(world.is_root());
  world.run_and_share_errors([&] { prepare_outputs(options, world); });
  Device& device = open_device(session, options.device);
  RunPlan& plan = make_plan(session, options, device);
  std::unique_ptr<Checkpoints> checkpoints;
  if (!plan.files.checkpoint.empty()) checkpoints = std::make_unique<Checkpoints>(world, plan);
  StoredWeights stored;
  std::unique_ptr<LoopListener> recorder;
  const auto trainer_options = [&](int sharers) {
    return TrainerOptions{plan.compile_options(), step_kinds(plan), plan.data.set.fields(),
                          Tuning::kOff, sharers};
  };
  world.run_and_share_errors([&] {
    // The weights of a model that is too large take long to draw. Tuning may yet shrink its share.
    Trainer::require_room(*device.backend, plan.network, plan.layout,
                          trainer_options(device.traits.is_tunable ? 1 : device.sharers));
    if (world.is_root()) stored = starting_weights(plan);
    if (plan.capture) recorder = tensor_recorder(plan, checkpoints && checkpoints->resumes());
  });

  bar.say("preparing");
  apply_tuning(session, plan, device);
  liveness().begin("compiling");
  Trainer* trainer = nullptr;
  world.run_and_share_errors([&] {
    trainer = &session.keep<Trainer>(*device.backend, device.communicator.get(), plan.network,
                                     plan.layout, trainer_options(device.sharers));
  });
  ModelMemory& memory = trainer->memory();
  if (world.is_root() &&
      plan.layout.statistics_elements() < plan.stored_layout.statistics_elements())
    stored.weights =
        fold_weights(plan.stored_network, plan.stored_layout, stored.weights, plan.layout);
  memory.load_from_root(world, std::move(stored.weights));
  GpuMonitor monitor(device.info.id, device.sharers);
  session.journal.edit([&](Record& record) {
    record.metrics["startup_seconds"] = now_seconds() - session.started_seconds;
  });

  Steps steps(world, plan, device, *trainer);
  bar.say("warming up");
  const double step_seconds = steps.warm_up();
  bar.clear();
  if (plan.files.profiles()) profile(world, plan, device, steps, step_seconds, results);
  Progress start{.earlier_batches = stored.batches_tracked};
  if (checkpoints) start = checkpoints->restore(memory).value_or(start);
  const StepCount& timed = plan.length.timed;
  const int64_t total_steps = (timed.is_fixed() ? 0 : start.steps) + timed.at(step_seconds);
  ProgressReporter reporter(session.journal, plan, bar, log, total_steps);
  std::unique_ptr<LoopListener> emergency;
  if (world.is_root() && checkpoints) emergency = emergency_checkpoint(*checkpoints, steps);
  // The monitor closes its window before a checkpoint is written, and a run that must stop does so
  // before the recorder starts on a step.
  std::vector<LoopListener*> listeners{&monitor, emergency.get(), recorder.get(),
                                       checkpoints.get()};
  if (world.is_root()) listeners.push_back(&reporter);
  std::erase(listeners, nullptr);
  const CpuMonitor cpu;
  const Measurement measured = measure(steps, start, total_steps, listeners);
  emergency.reset();
  bar.clear();

  liveness().begin("reporting");
  report_measurement(session, plan, device, memory, measured, cpu, monitor.readings());
  if (!plan.is_training) {
    const Metrics latencies = measure_latencies(plan, device, *trainer, measured.steps);
    session.journal.edit([&](Record& record) { record.metrics.update(latencies); });
  }
  if (!plan.files.predictions.empty()) write_predictions(world, plan, *trainer, measured.steps);
  world.run_and_share_errors([&] {
    if (world.is_root() && !plan.files.save.empty()) save(plan, memory, measured.progress);
  });
}

}  // namespace trainbench
