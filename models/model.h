// The networks that trainbench trains, each with its default recipe.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "graph/network.h"
#include "graph/step_state.h"

namespace trainbench {

// Where in a run a step falls.
struct TrainingPosition {
  int64_t step;
  int64_t steps_per_epoch;
  int64_t global_batch;

  [[nodiscard]] int64_t epoch() const { return step / steps_per_epoch; }
};

struct Model {
  std::string_view name;
  Network (*build)(const Shape& image, int64_t classes);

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
  // Factors on the rate. An explicit rate is neither scaled nor warmed up, but still decays.
  double (*scale_and_warm_up)(const TrainingPosition& position);
  double (*decay)(int64_t epoch);
};

Model resnet50();
Model mnist_cnn();
Model mnist_mlp();

std::vector<Model> all_models();
// Ignores letter case, and `-` and `_`. Throws InputError.
Model find_model(std::string_view name);

// A ResNet v1.5 bottleneck block, named as in torchvision.
Value bottleneck(Network& net, const std::string& name, Value x, int64_t width, int stride);

}  // namespace trainbench
