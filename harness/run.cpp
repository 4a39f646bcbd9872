#include "harness/run.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "base/pulse.h"
#include "harness/profile.h"
#include "harness/report.h"
#include "harness/tuner.h"
#include "harness/weights_file.h"
#include "results/console.h"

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
             fmt::format("{{\"rank\": {}, \"size\": {}}}\n", world.rank(), world.size()));
}

void prepare_outputs(const RunOptions& options, const World& world) {
  if (!options.rank_files.empty()) write_rank_file(options.rank_files, world);
  for (const auto& [written, other] : {std::pair{options.save, options.data},
                                       {options.trace, options.data},
                                       {options.trace, options.weights},
                                       {options.trace, options.save}}) {
    if (is_same_file(written, other))
      throw InputError("{} would be overwritten, but the run also uses it", other);
  }
  for (const std::string& path : {options.save, options.trace}) {
    if (world.is_root() && !path.empty()) require_writable(path);
  }
}

Job& open_job(Session& session, const RunOptions& options, const Device& device) {
  World& world = session.world;
  pulse().begin("reading the data");
  Job* job = nullptr;
  world.agree([&] { job = &session.keep<Job>(options, device, world); });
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

// Rank 0's weights go to every rank. Returns the batches that they have already seen.
int64_t load_starting_weights(World& world, const Job& job, ModelMemory& memory,
                              std::optional<StoredWeights> stored) {
  if (!stored) {
    stored = {world.is_root() ? initial_weights(job.network, job.layout, job.options.seed)
                              : Weights(job.layout)};
  }
  world.broadcast(std::as_writable_bytes(std::span(stored->weights.trained)));
  world.broadcast(std::as_writable_bytes(std::span(stored->weights.statistics)));
  memory.load(stored->weights);
  return stored->batches_tracked;
}

void profile(const World& world, const Job& job, Device& device, Loop& loop, double step_seconds,
             std::FILE* results) {
  Profiler profiler(*device.backend, device.is_cuda);
  const auto steps = static_cast<int64_t>(kProfiledSeconds / step_seconds);
  loop.rehearse(std::clamp<int64_t>(steps, 1, kMostProfiledSteps), profiler);
  profiler.finish();
  if (job.options.profile) {
    // On all ranks at once, since those that share a host share its memory bandwidth.
    const Ceilings ceilings = measure_ceilings(*device.backend, device.type());
    if (world.is_root()) print_output(profiler.table(ceilings), results);
  }
  if (job.options.trace.empty()) return;
  const Strings events =
      world.all_gather(profiler.trace_events(world.rank(), world.describe(world.rank())));
  if (world.is_root())
    write_file(job.options.trace, "{\"traceEvents\": [\n" + join(events, ",\n") + "\n]}\n");
}

}  // namespace

void run(Session& session, const RunOptions& options, LogPrinter& log, std::FILE* results) {
  World& world = session.world;
  ProgressBar bar(world.is_root());
  world.agree([&] { prepare_outputs(options, world); });
  Device& device = open_device(session, options.device);
  Job& job = open_job(session, options, device);
  std::optional<StoredWeights> stored;
  world.agree([&] {
    if (world.is_root() && !options.weights.empty())
      stored = load_weights(options.weights, job.layout);
  });

  bar.say("preparing");
  apply_tuning(session, job, device);
  pulse().begin("compiling");
  Trainer* trainer = nullptr;
  world.agree([&] {
    trainer = &session.keep<Trainer>(
        *device.backend, device.communicator.get(), job.network, job.layout,
        TrainerOptions{job.compile, step_kinds(job), Tuning::kOff, device.sharers});
  });
  ModelMemory& memory = trainer->memory();
  const int64_t earlier_batches = load_starting_weights(world, job, memory, std::move(stored));
  GpuMonitor monitor(device.info.id, device.sharers);
  session.journal.edit([&](Record& record) {
    record.metrics["startup_seconds"] = now_seconds() - session.started_seconds;
  });

  Loop loop(session, job, device, *trainer, bar);
  const double step_seconds = loop.warm_up(device.can_capture() && !options.no_graph);
  bar.clear();
  if (options.profiles()) profile(world, job, device, loop, step_seconds, results);
  const int64_t steps = job.total_steps()
                            ? *job.total_steps()
                            : std::max<int64_t>(std::llround(kSelfSizedSeconds / step_seconds),
                                                kFewestSelfSizedSteps);
  const int64_t epoch_size =
      job.has_epochs() ? job.epoch_size : steps * job.sharding.global_batch();
  log.start(session.journal.snapshot(),
            {divide_up(steps, divide_up(epoch_size, job.sharding.global_batch())), epoch_size});
  const Measurement measured = loop.measure(steps, monitor, log);

  pulse().begin("reporting");
  report_measurement(session, job, device, memory, measured, monitor.readings());
  // A diverged model must not replace the file, which may be the one that the run started from.
  const bool has_diverged = !std::isfinite(measured.last_epoch.loss());
  world.agree([&] {
    if (!world.is_root() || options.save.empty()) return;
    if (has_diverged || !memory.weights_digest()) {
      print_diagnostic("note",
                       fmt::format("{} was not written, since the model diverged", options.save));
      return;
    }
    save_weights(options.save, job.layout,
                 {memory.weights(), earlier_batches + (job.is_training ? measured.steps : 0)});
  });
}

}  // namespace trainbench
