// What the user asked of a run. An absent value is left to the model, the data or the machine.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace trainbench {

struct DeviceOptions {
  std::string device = "auto";
  bool expects_gpu = false;  // The image being measured is a GPU image.
  std::string precision;
  std::string comm;
  std::string cpu_conv;
  std::optional<int> threads;
};

struct CaptureOptions {
  std::string folder;
  std::string config;
  // By their names in the configuration, over which they win.
  std::vector<std::pair<std::string, std::string>> parameters;
};

struct RunOptions {
  std::string model;
  std::string mode = "train";
  DeviceOptions device;

  std::string data = "synthetic";
  bool skip_bad_images = false;
  std::optional<int64_t> batch_size;
  std::optional<int64_t> image_size;
  std::optional<int64_t> classes;
  std::optional<int64_t> steps;
  std::optional<int64_t> warmup;
  std::optional<int64_t> epochs;
  std::optional<int64_t> epoch_size;

  std::string optimizer;
  std::optional<double> learning_rate;
  std::optional<double> momentum;
  std::optional<double> weight_decay;
  std::string rate_schedule;
  std::vector<int64_t> rate_drops;
  std::optional<double> rate_warm_up_epochs;
  double label_smoothing = 0;
  std::optional<double> target_accuracy;
  uint64_t seed = 1;
  std::string weights;
  std::string save;
  std::string predictions;

  std::string checkpoint;
  std::optional<int64_t> checkpoint_steps;
  bool resume = false;
  CaptureOptions capture;

  bool no_fuse = false;
  bool no_graph = false;
  bool allreduce_16bit = false;
  std::string fusion;
  bool no_tune = false;
  std::string tuning_cache;

  std::string log_format;
  bool profile = false;
  std::string trace;
  std::string rank_files;

  [[nodiscard]] bool profiles() const { return profile || !trace.empty(); }
};

}  // namespace trainbench
