#include "harness/measure/inference.h"

#include <cstring>

#include "base/clock.h"
#include "base/error.h"
#include "base/liveness.h"
#include "harness/measure/timing.h"
#include "harness/state/tensor_file.h"
#include "results/record/metrics.h"

namespace trainbench {
namespace {

constexpr int64_t kFewestLatencySamples = 3;
constexpr int64_t kMostLatencySamples = 1000;
constexpr double kLatencySeconds = 2;  // For each batch size.
constexpr int64_t kMaxPredictionBytes = int64_t{2} << 30;

// Decoded once, since reading and decoding are no part of a model's latency.
class HeldBatch final : public Split {
 public:
  explicit HeldBatch(const Job& job)
      : image_bytes_(job.data.image.elements() * size_of(job.task.pixels.type)),
        labels_(job.sharding.batch),
        pixels_(labels_.size() * image_bytes_) {
    for (int64_t i = 0; i < job.sharding.batch; ++i) indices.push_back(i % job.timed_split->size());
    job.timed_split->load({indices}, labels_.data(), pixels_.data());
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

std::vector<int64_t> latency_batches(const Job& job) {
  std::vector<int64_t> batches;
  for (int64_t batch = 1; batch < job.sharding.batch && batch <= kLargestLatencyBatch; batch *= 2)
    batches.push_back(batch);
  batches.push_back(job.sharding.batch);
  return batches;
}

Metrics measure_latencies(const Job& job, Device& device, Trainer& trainer, int64_t timed_steps) {
  liveness().begin("measuring latency");
  HeldBatch held(job);
  Metrics metrics;
  for (const int64_t batch : latency_batches(job)) {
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
    if (device.is_cuda) time_one();  // A GPU loads kernels on first use.
    if (device.can_capture() && !job.options.no_graph) {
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
      if (batch == job.sharding.batch) metrics[latency_metric(percentile)] = ms;
    }
  }
  return metrics;
}

void require_predictions_fit(const Job& job) {
  if (job.options.predictions.empty() ||
      job.epoch_size * job.data.classes * size_of(DataType::kF32) <= kMaxPredictionBytes)
    return;
  throw InputError(
      "--predictions for {} images of {} classes is past the limit of 2 GiB; lower --epoch-size",
      job.epoch_size, job.data.classes);
}

void write_predictions(World& world, const Job& job, Trainer& trainer, int64_t timed_steps) {
  liveness().begin("predicting");
  Sampler sampler = job.timed_sampler();
  std::vector<float> logits;
  std::vector<float> labels;  // Exact: there are at most 2^20 classes.
  for (int64_t position = 0; position < std::min(sampler.steps(), timed_steps); ++position) {
    const int64_t count = sampler.count(position);
    trainer.run(
        {.training = false, .split = job.timed_split, .images = {sampler.indices(0, position)}});
    std::vector<float> own_logits;
    std::vector<float> own_labels;
    if (count > 0) {
      const Program& program = trainer.program({count, false});
      const std::vector<float> padded =
          trainer.memory().read(program.tensors[program.outputs.at("logits")]);
      for (auto row = padded.begin(); row != padded.end(); row += std::ssize(padded) / count)
        own_logits.insert(own_logits.end(), row, row + job.data.classes);
      own_labels = trainer.memory().read(program.tensors[program.inputs.at("labels")]);
    }
    append_gathered(world, own_logits, logits);
    append_gathered(world, own_labels, labels);
  }
  world.run_and_share_errors([&] {
    if (!world.is_root()) return;
    TensorFile file;
    file.add("logits", {std::ssize(labels), job.data.classes}, std::move(logits));
    file.add("labels", {std::ssize(labels)}, std::vector<int64_t>(labels.begin(), labels.end()));
    file.write(job.options.predictions);
  });
}

}  // namespace trainbench
