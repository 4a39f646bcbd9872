// The work of one run, with every default filled in.
#pragma once

#include "datasets/dataset.h"
#include "datasets/sampler.h"
#include "graph/compiler/compile.h"
#include "harness/capture/capture_plan.h"
#include "harness/device/device.h"
#include "models/model.h"

namespace trainbench {

struct Job {
  // Opens the data. Throws InputError for options that contradict it or one another.
  Job(RunOptions run_options, const Device& device, const World& world);

  RunOptions options;
  Model model;
  int revision;
  bool is_training;
  std::optional<CapturePlan> capture;
  Sharding sharding;
  Dataset data;
  Task task;
  Network stored_network;  // As weight files hold it.
  ParameterLayout stored_layout;
  Network network;  // As it runs: inference folds batch norms away.
  ParameterLayout layout;
  CompileOptions compile;  // For a full batch.
  Split* timed_split = nullptr;
  int64_t epoch_size = 0;

  // Synthetic data with no --epochs is one stretch of full batches, of any length.
  [[nodiscard]] bool has_epochs() const { return !data.is_synthetic || options.epochs; }
  [[nodiscard]] bool evaluates() const { return is_training && data.evaluation; }
  // Nothing if the run is to size itself.
  [[nodiscard]] std::optional<int64_t> total_steps() const;
  [[nodiscard]] Sampler timed_sampler() const;
  [[nodiscard]] Sampler evaluation_sampler() const;
  [[nodiscard]] int64_t steps_per_epoch() const {
    return divide_up(epoch_size, sharding.global_batch());
  }
  [[nodiscard]] double learning_rate(int64_t step) const;

  // The network as it runs, for a task like this one.
  [[nodiscard]] Network network_for(const Task& like) const;

  void describe(Record& record) const;
  // What must be the same on every rank, beyond what describe() gives.
  [[nodiscard]] Fields fingerprint() const;
  // The part of that which decides the weights after a given step.
  [[nodiscard]] Fields recipe() const;
};

}  // namespace trainbench
