#include "harness/measure/inference.h"

#include <cstring>

#include "base/clock.h"
#include "base/liveness.h"
#include "harness/measure/timing.h"
#include "harness/state/tensor_file.h"
#include "results/record/metrics.h"

namespace trainbench {
namespace {

constexpr int64_t kFewestLatencySamples = 3;
constexpr int64_t kMostLatencySamples = 1000;
constexpr double kLatencySeconds = 2;  // For each batch size.

// Decoded once, since reading and decoding are no part of a model's latency.
class HeldBatch final : public Split {
 public:
  explicit HeldBatch(const RunPlan& plan)
      : image_bytes_(plan.data.set.image.elements() * size_of(plan.task.pixels.type)),
        labels_(plan.data.sharding.batch),
        pixels_(labels_.size() * image_bytes_) {
    for (int64_t i = 0; i < plan.data.sharding.batch; ++i)
      indices.push_back(i % plan.data.timed_split->size());
    plan.data.timed_split->load({indices}, labels_.data(), pixels_.data());
  }

  [[nodiscard]] int64_t size() const override { return std::ssize(labels_); }
  void load(const BatchRequest& request, int32_t* labels, std::byte* pixels) override {
    std::copy_n(labels_.begin(), request.indices.size(), labels);
    std::copy_n(pixels_.begin(), request.indices.size() * image_bytes_, pixels);
  }

  std::vector<int64_t> indices;

 private:
  size_t image_bytes_;
  std::vector<int32_t> labels_;
  std::vector<std::byte> pixels_;
};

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
  HeldBatch held(plan);
  Metrics metrics;
  for (const int64_t batch : latency_batches(plan)) {
    const Step step{.training = false,
                    .split = &held,
                    .images = {std::span(held.indices).first(batch)},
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
                 .images = {sampler.indices(0, position)}});
    std::vector<float> own_logits;
    std::vector<float> own_labels;
    if (count > 0) {
      const Program& program = trainer.program({count, false});
      const std::vector<float> padded =
          trainer.memory().read(program.tensors[program.outputs.at("logits")]);
      for (auto row = padded.begin(); row != padded.end(); row += std::ssize(padded) / count)
        own_logits.insert(own_logits.end(), row, row + plan.task.classes);
      own_labels = trainer.memory().read(program.tensors[program.inputs.at("labels")]);
    }
    append_gathered(world, own_logits, logits);
    append_gathered(world, own_labels, labels);
  }
  world.run_and_share_errors([&] {
    if (!world.is_root()) return;
    TensorFile file;
    file.add("logits", {std::ssize(labels), plan.task.classes}, std::move(logits));
    file.add("labels", {std::ssize(labels)}, std::vector<int64_t>(labels.begin(), labels.end()));
    file.write(plan.files.predictions);
  });
}

}  // namespace trainbench
