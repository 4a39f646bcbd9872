// What a model's file gives: its network, the data that it is known on, and its default recipe.
#pragma once

#include <array>
#include <string_view>

#include "graph/layers/layers.h"
#include "graph/optimizer.h"

namespace trainbench {

// What a run's data and options decide about the network.
struct Task {
  Shape image;
  int64_t classes;
  PixelFormat pixels;
  float label_smoothing = 0;
};

// Each rises with a release that changes the model's speed on that device, so that figures from
// before and after it never share a series, and every other series goes on.
struct Revisions {
  int cpu;
  int cuda;
};

struct Model {
  std::string_view name;
  Revisions revisions;
  Network (*build)(const Task& task);

  // The data set that the model is known on, which synthetic data imitates.
  Shape image;
  int64_t classes;
  int64_t epoch_size;
  // A byte b of colour c enters as (b / 255 - mean[c]) / deviation[c].
  std::array<float, 3> mean;
  std::array<float, 3> deviation;

  int64_t cpu_batch;
  int64_t gpu_batch;
  Optimizer optimizer;
  double learning_rate;
  int64_t epochs;  // How long the recipe is meant to run.
  double warm_up_epochs = 0;
  // Factors on the rate. An explicit rate is neither scaled nor warmed up, but still decays.
  double (*scale)(int64_t global_batch);
  double (*decay)(int64_t epoch);
};

// A model of 224x224 photos in 1,000 classes, trained as by Goyal et al., 2017.
Model imagenet_model(std::string_view name, Revisions revisions, Network (*build)(const Task&));

}  // namespace trainbench
