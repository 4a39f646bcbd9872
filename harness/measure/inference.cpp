#include "harness/measure/inference.h"

#include <cstring>

#include "base/clock.h"
#include "base/formats/safetensors.h"
#include "base/liveness.h"
#include "datasets/memory_split.h"
#include "harness/measure/timing.h"
#include "results/record/metrics.h"

namespace trainbench {
namespace {

constexpr int64_t kFewestLatencySamples = 3;
constexpr int64_t kMostLatencySamples = 1000;
constexpr double kLatencySeconds = 2;  // For each batch size.

// Every rank's values, one after another.
void append_gathered(const World& world, std::span<const float> own, std::vector<float>& all) {
  const std::string bytes(reinterpret_cast<const char*>(own.data()), own.size_bytes());
  for (const std::string& part : world.all_gather(bytes)) {
    if (!world.is_root() || part.empty()) continue;
    const size_t end = all.size();
    all.resize(end + (part.size() / sizeof(float)));
    std::memcpy(&all[end], part.data(), part.size());
  }
}

}  // namespace

std::vector<int64_t> latency_batches(const RunPlan& plan) {
  std::vector<int64_t> batches;
  for (int64_t batch = 1; batch < plan.data.sharding.batch && batch <= kLargestLatencyBatch;
       batch *= 2)
    batches.push_back(batch);
  batches.push_back(plan.data.sharding.batch);
  return batches;
}

Metrics measure_latencies(const RunPlan& plan, Device& device, Trainer& trainer,
                          int64_t timed_steps) {
  liveness().begin("measuring latency");
  const DataPlan& data = plan.data;
  // Loaded once, since reading and decoding are no part of a model's latency.
  MemorySplit held(data.set.fields(), data.sharding.batch);
  std::vector<int64_t> indices(held.size());
  for (int64_t i = 0; i < held.size(); ++i) indices[i] = i % data.timed_split->size();
  data.timed_split->load({indices}, held.addresses());
  Metrics metrics;
  for (const int64_t batch : latency_batches(plan)) {
    const Step step{.training = false,
                    .split = &held,
                    .batch = {std::span(indices).first(batch)},
                    .may_replay = true};
    const auto time_one = [&] {
      const double start = now_seconds();
      trainer.run(step);
      device.backend->synchronize();
      return now_seconds() - start;
    };
    if (device.traits.is_asynchronous) time_one();  // A GPU loads kernels on first use.
    if (plan.execution.replays_graphs) {
      trainer.capture({batch, false});
      time_one();
    }
    StepTimes times;
    const double deadline = now_seconds() + kLatencySeconds;
    for (int64_t sample = 0; sample < std::min(timed_steps, kMostLatencySamples); ++sample) {
      if (sample >= kFewestLatencySamples && now_seconds() > deadline) break;
      times.add(time_one());
    }
    for (const int percentile : kLatencyPercentiles) {
      const double ms = 1000 * times.percentile(percentile / 100.0);
      metrics[latency_metric(percentile, batch)] = ms;
      if (batch == plan.data.sharding.batch) metrics[latency_metric(percentile)] = ms;
    }
  }
  return metrics;
}

void write_predictions(World& world, const RunPlan& plan, Trainer& trainer, int64_t timed_steps) {
  liveness().begin("predicting");
  Sampler sampler = plan.timed_sampler();
  std::vector<float> logits;
  std::vector<float> labels;  // Exact: there are at most 2^20 classes.
  for (int64_t position = 0; position < std::min(sampler.steps(), timed_steps); ++position) {
    const int64_t count = sampler.count(position);
    trainer.run({.training = false,
                 .split = plan.data.timed_split,
                 .batch = {sampler.indices(0, position)}});
    std::vector<float> own_logits;
    std::vector<float> own_labels;
    if (count > 0) {
      const std::vector<float> padded = trainer.read({count, false}, "logits");
      for (auto row = padded.begin(); row != padded.end(); row += std::ssize(padded) / count)
        own_logits.insert(own_logits.end(), row, row + plan.task.classes);
      own_labels = trainer.read({count, false}, "labels");
    }
    append_gathered(world, own_logits, logits);
    append_gathered(world, own_labels, labels);
  }
  world.run_and_share_errors([&] {
    if (!world.is_root()) return;
    Safetensors file;
    file.add("logits", {std::ssize(labels), plan.task.classes}, std::move(logits));
    file.add("labels", {std::ssize(labels)}, std::vector<int64_t>(labels.begin(), labels.end()));
    write_safetensors(plan.files.predictions, file);
  });
}

}  // namespace trainbench
