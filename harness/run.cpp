#include "harness/run.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/clock.h"
#include "base/error.h"
#include "base/formats/json.h"
#include "base/liveness.h"
#include "base/system/files.h"
#include "base/text/console.h"
#include "datasets/images/photos/tree.h"
#include "graph/compiler/fusion/fold.h"
#include "harness/measure/assessment.h"
#include "harness/measure/inference.h"
#include "harness/measure/profile.h"
#include "harness/state/weights_file.h"
#include "harness/tuning/tuner.h"

namespace trainbench {
namespace {

constexpr double kSelfSizedSeconds = 30;
constexpr int64_t kFewestSelfSizedSteps = 3;
constexpr double kProfiledSeconds = 2;
constexpr int64_t kMostProfiledSteps = 20;

void write_rank_file(const std::filesystem::path& folder, const World& world) {
  std::error_code ignored;  // write_file names the cause.
  std::filesystem::create_directories(folder, ignored);
  write_file(folder / fmt::format("rank-{}", world.rank()),
             json_text({{"rank", world.rank()}, {"size", world.size()}}, -1) + "\n");
}

void prepare_outputs(const RunOptions& options, const World& world) {
  if (!options.rank_files.empty()) write_rank_file(options.rank_files, world);
  const std::string checkpoint = checkpoint_path(options.checkpoint);
  std::error_code error;
  // First, since the other files may go there too.
  if (world.is_root() && !checkpoint.empty())
    std::filesystem::create_directories(options.checkpoint, error);
  if (error)
    throw InputError("{}: cannot make the folder: {}", options.checkpoint, error.message());
  const Strings written = {options.save, options.trace, options.predictions, checkpoint};
  for (const std::string& path : written) {
    Strings others = {options.data, options.capture.config};
    // Training may end by replacing the weights that it began with.
    if (&path != &written.front() && path != checkpoint) others.push_back(options.weights);
    std::ranges::copy_if(written, std::back_inserter(others),
                         [&](const std::string& other) { return &other != &path; });
    for (const std::string& other : others) {
      if (is_same_file(path, other))
        throw InputError("{} would be overwritten, but the run also uses it", other);
    }
    if (world.is_root() && !path.empty() && path != checkpoint) require_writable(path);
  }
}

Job& open_job(Session& session, const RunOptions& options, const Device& device) {
  World& world = session.world;
  liveness().begin("reading the data");
  Job* job = nullptr;
  world.run_and_share_errors([&] {
    job = &session.keep<Job>(options, device, world);
    require_predictions_fit(*job);
  });
  if (world.is_root() && job->data.photos) {
    for (const std::string& warning : job->data.photos->warnings) print_diagnostic("note", warning);
  }
  Record own;
  job->describe(own);
  own.settings["graph"] = device.can_capture() && !options.no_graph;
  session.journal.edit([&](Record& record) {
    record.workload.update(own.workload);
    record.settings.update(own.settings);
  });
  own.workload.update(own.settings);
  own.workload.update(job->fingerprint());
  require_same_on_all_ranks(world, own.workload, "options and data");
  return *job;
}

StoredWeights starting_weights(const Job& job) {
  if (!job.options.weights.empty()) return load_weights(job.options.weights, job.stored_layout);
  return {initial_weights(job.stored_layout, job.options.seed)};
}

// Rank 0's weights go to every rank.
void share_weights(const World& world, const Job& job, ModelMemory& memory, Weights weights) {
  if (!world.is_root()) {
    weights = Weights(job.layout);
  } else if (job.layout.statistics_elements() < job.stored_layout.statistics_elements()) {
    weights = fold_weights(job.stored_network, job.stored_layout, weights, job.layout);
  }
  world.broadcast(std::as_writable_bytes(std::span(weights.trained)));
  world.broadcast(std::as_writable_bytes(std::span(weights.statistics)));
  memory.load(weights);
}

void save(const Job& job, const ModelMemory& memory, const Progress& progress) {
  const std::string& path = job.options.save;
  // A diverged model must not replace the file, which may be the one that the run started from.
  if (!std::isfinite(progress.epoch.loss_sum) || !memory.weights_digest()) {
    print_diagnostic("note", fmt::format("{} was not written, since the model diverged", path));
  } else if (job.is_training) {
    save_weights(path, job.layout, {memory.weights(), progress.earlier_batches + progress.steps});
  } else {
    save_weights(path, job.stored_layout, starting_weights(job));  // The device's are folded.
  }
}

void profile(const World& world, const Job& job, Device& device, Steps& steps, double step_seconds,
             std::FILE* results) {
  Profiler profiler(*device.backend, device.is_cuda);
  const auto count = static_cast<int64_t>(kProfiledSeconds / step_seconds);
  steps.run_untimed(std::clamp<int64_t>(count, 1, kMostProfiledSteps), profiler);
  profiler.finish();
  if (job.options.profile) {
    // On all ranks at once, since those that share a host share its memory bandwidth.
    const Ceilings ceilings = measure_ceilings(*device.backend, device.type());
    if (world.is_root()) print_output(profiler.table(ceilings), results);
  }
  if (job.options.trace.empty()) return;
  const Strings events =
      world.all_gather(profiler.trace_events(world.rank(), world.describe(world.rank())));
  if (world.is_root()) write_file(job.options.trace, merged_trace(events));
}

}  // namespace

void run(Session& session, const RunOptions& options, LogPrinter& log, std::FILE* results) {
  World& world = session.world;
  ProgressBar bar(world.is_root());
  world.run_and_share_errors([&] { prepare_outputs(options, world); });
  Device& device = open_device(session, options.device);
  Job& job = open_job(session, options, device);
  std::optional<Checkpoints> checkpoints;
  if (!options.checkpoint.empty()) checkpoints.emplace(world, job, session.journal.snapshot());
  StoredWeights stored;
  std::optional<TensorRecorder> recorder;
  world.run_and_share_errors([&] {
    if (world.is_root()) stored = starting_weights(job);
    if (job.capture) recorder.emplace(*job.capture, job, checkpoints && checkpoints->resumes());
  });

  bar.say("preparing");
  apply_tuning(session, job, device);
  liveness().begin("compiling");
  Trainer* trainer = nullptr;
  world.run_and_share_errors([&] {
    trainer = &session.keep<Trainer>(
        *device.backend, device.communicator.get(), job.network, job.layout,
        TrainerOptions{job.compile, step_kinds(job), Tuning::kOff, device.sharers});
  });
  ModelMemory& memory = trainer->memory();
  share_weights(world, job, memory, std::move(stored.weights));
  GpuMonitor monitor(device.info.id, device.sharers);
  session.journal.edit([&](Record& record) {
    record.metrics["startup_seconds"] = now_seconds() - session.started_seconds;
  });

  Steps steps(world, job, device, *trainer);
  bar.say("warming up");
  const double step_seconds = steps.warm_up(device.can_capture() && !options.no_graph);
  bar.clear();
  if (options.profiles()) profile(world, job, device, steps, step_seconds, results);
  Progress start{.earlier_batches = stored.batches_tracked};
  if (checkpoints) start = checkpoints->restore(memory).value_or(start);
  const int64_t total_steps =
      job.total_steps()
          ? *job.total_steps()
          : start.steps + std::max<int64_t>(std::llround(kSelfSizedSeconds / step_seconds),
                                            kFewestSelfSizedSteps);
  ProgressReporter reporter(session, job, memory, bar, log, total_steps);
  const Measurement measured =
      measure({session, job, device, *trainer, steps, monitor, reporter,
               checkpoints ? &*checkpoints : nullptr, recorder ? &*recorder : nullptr},
              start, total_steps);
  bar.clear();

  liveness().begin("reporting");
  report_measurement(session, job, device, memory, measured, monitor.readings());
  if (!job.is_training) {
    const Metrics latencies = measure_latencies(job, device, *trainer, measured.steps);
    session.journal.edit([&](Record& record) { record.metrics.update(latencies); });
  }
  if (!options.predictions.empty()) write_predictions(world, job, *trainer, measured.steps);
  world.run_and_share_errors([&] {
    if (world.is_root() && !options.save.empty()) save(job, memory, measured.progress);
  });
}

}  // namespace trainbench
