#include "harness/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "results/metrics.h"

namespace trainbench {
namespace {

// A skipped update is work not done, which would flatter the throughput.
constexpr double kMostSkippedShare = 0.05;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

void add_speed(Metrics& metrics, const Job& job, const World& world, const Measurement& measured) {
  const double rate = measured.images / measured.seconds;
  metrics.update({{"images", measured.images},
                  {"steps", measured.steps},
                  {"images_per_sec", rate},
                  {"images_per_sec_per_node", rate / world.nodes()},
                  {"images_per_sec_per_rank", rate / world.size()},
                  {"step_ms_p50", 1000 * measured.step_times.percentile(0.5)},
                  {"step_ms_p99", 1000 * measured.step_times.percentile(0.99)}});
  metrics[job.is_training ? "train_seconds" : "infer_seconds"] = measured.seconds;
  if (!job.is_training) return;
  if (measured.epoch_seconds.empty()) {
    metrics["projected_epoch_seconds"] = static_cast<double>(job.epoch_size) / rate;
  } else {
    metrics["epochs"] = static_cast<double>(measured.epoch_seconds.size());
    metrics["epoch_seconds"] = median(measured.epoch_seconds);
  }
}

void add_learning(Record& record, const Job& job, const Measurement& measured,
                  const StepState& state) {
  const auto add = [&](const std::string& prefix, const Score& score) {
    if (!std::isfinite(score.loss())) {
      record.invalidate(
          "non_finite_loss",
          fmt::format("the {} loss was not finite by step {}; check the data, or lower --lr",
                      prefix == "train" ? "training" : "evaluation", measured.steps),
          score.faulty_rank);
      return;
    }
    record.metrics[prefix + "_loss"] = score.loss();
    record.metrics[prefix + "_accuracy"] = score.accuracy();
  };
  add(job.is_training ? "train" : "eval", measured.last_epoch);
  if (job.is_training && measured.evaluation) add("eval", *measured.evaluation);
  if (!job.is_training || job.compile.type != DataType::kF16) return;
  record.metrics["skipped_steps"] = state.skipped_steps;
  record.metrics["loss_scale"] = state.loss_scale;
  const auto steps = static_cast<double>(measured.steps);
  if (state.skipped_steps <= kMostSkippedShare * steps) return;
  record.problems.push_back(
      {"steps_skipped", state.skipped_steps > steps / 2 ? Severity::kError : Severity::kWarning,
       fmt::format("{} of {} updates overflowed fp16 and were skipped; lower --lr, or use bf16",
                   state.skipped_steps, measured.steps)});
}

std::vector<Problem> weight_problems(const World& world, const ModelMemory& memory,
                                     bool loss_is_finite) {
  const std::optional<uint32_t> digest = memory.weights_digest();
  const std::vector<double> digests = world.all_gather(digest ? static_cast<double>(*digest) : -1);
  if (digests[world.rank()] != digests.front()) {
    return {{"weights_differ", Severity::kError,
             "its weights differ from rank 0's, so gradients were not summed correctly; run "
             "trainbench doctor"}};
  }
  if (digest || !loss_is_finite || !world.is_root()) return {};
  return {{"non_finite_weights", Severity::kError,
           "a weight is not finite; check the data, or lower --lr"}};
}

}  // namespace

void report_measurement(Session& session, const Job& job, Device& device, ModelMemory& memory,
                        const Measurement& measured, const GpuReadings& gpu) {
  const World& world = session.world;
  std::vector<Fields> ranks(world.size());
  for (int rank = 0; rank < world.size(); ++rank)
    ranks[rank] = {{"rank", rank}, {"host", world.hosts()[rank]}};
  Metrics overall;
  // Notes each rank's value, and their mean, unless some rank lacks one.
  const auto gather = [&](const std::string& name, std::optional<double> own) {
    const std::vector<double> all = world.all_gather(own.value_or(NAN));
    const double mean = std::reduce(all.begin(), all.end()) / world.size();
    if (std::isnan(mean)) return all;
    for (int rank = 0; rank < world.size(); ++rank) ranks[rank][name] = all[rank];
    overall[name] = mean;
    return all;
  };
  for (size_t phase = 0; phase < measured.phase_seconds.size(); ++phase) {
    gather(phase_metrics().at(phase),
           1000 * measured.phase_seconds.at(phase) / static_cast<double>(measured.steps));
  }
  const std::vector<double> peaks =
      gather("peak_memory_bytes", static_cast<double>(device.backend->peak_bytes()));
  overall["peak_memory_bytes"] = std::ranges::max(peaks);
  gather("gpu_clock_mhz", gpu.clock_mhz);
  gather("gpu_power_watts", gpu.power_watts);
  const double own_share = measured.images / world.size() * device.sharers;
  gather("joules_per_image",
         gpu.energy_joules ? std::optional(*gpu.energy_joules / own_share) : std::nullopt);

  const StepState state = memory.state();
  session.journal.edit([&](Record& record) {
    add_speed(record.metrics, job, world, measured);
    add_learning(record, job, measured, state);
    record.metrics.update(overall);
    record.ranks = ranks;
    for (const Problem& problem : measured.step_times.problems())
      record.problems.push_back(problem);
    describe_transport(device, record);
  });
  session.report(gpu.problems);
  session.report(weight_problems(world, memory, std::isfinite(measured.last_epoch.loss())));
  const double compute = measured.phase_seconds[static_cast<size_t>(Phase::kCompute)];
  session.report(straggler_problems(world.all_gather(compute), world.rank(), measured.seconds));
}

}  // namespace trainbench
