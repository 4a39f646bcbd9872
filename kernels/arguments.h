// Ops with their tensors resolved to addresses, as the kernels of every back end take them.
// Activations are untyped because their precision varies. CUDA sources include this: C++17.
#pragma once

#include "graph/shape.h"
#include "graph/step_state.h"

// Device code cannot call std::array's members.
// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace trainbench {

struct ImageArgs {
  const void* pixels;
  bool pixels_are_bytes;
  void* y;
  int64_t rows;
  int source_width;
  int width;
  int colours;
  float scale[4];
  float shift[4];
};

struct ImageBlockArgs {
  ImageArgs images;
  Shape source;
  Shape shape;
  int pad;
};

struct TermArgs {
  const void* x;
  const float* scale;
  const float* shift;
};

struct ActivateArgs {
  Shape shape;
  TermArgs first;
  TermArgs second;
  bool relu;
  void* y;
  uint8_t* mask;
};

struct PoolArgs {
  Shape input;
  Shape output;
  Window window;
  TermArgs term;
  bool relu;
  void* y;
  uint8_t* argmax;
};

struct NormArgs {
  const void* x;
  const float* gamma;
  const float* beta;
  float* mean;
  float* inv_std;
  float* d_gamma;
  float* d_beta;
  float* dx_of_g;
  float* dx_of_x;
  float* dx_constant;
  void* dx;
};

// For NormFromBatch and NormFromRunning.
struct StatisticsArgs {
  Shape shape;
  NormArgs norm;
  const float* sum;
  const float* square_sum;
  float* running_mean;
  float* running_var;
  void* scale;
  void* shift;
};

struct UpstreamArgs {
  Shape shape;
  Shape dy_shape;
  Shape dy2_shape;
  const void* dy;
  const void* dy2;
  int dy2_stride;
  const uint8_t* mask;
  const uint8_t* argmax;
  Window pool;
};

// For ActivationBackward and NormGradient.
struct GradientArgs {
  UpstreamArgs upstream;
  void* g;
  float* d_bias;
  int norm_count;
  NormArgs norms[2];
};

struct DropoutArgs {
  const void* x;
  void* y;
  int64_t count;
  const StepControls* controls;
  uint32_t layer;
  uint32_t threshold;  // An element is kept if its hash is at least this.
  float gain;
};

struct LossArgs {
  const void* logits;
  void* d_logits;
  const int32_t* labels;
  const StepControls* controls;
  StepState* state;
  int rows;
  int width;
  int classes;
  float smoothing;
};

struct UpdateArgs {
  Optimizer optimizer;
  int64_t count;
  float* weights;
  const float* gradients;
  float* moment;
  float* second_moment;
  void* weights_16bit;
  const StepControls* controls;
  const StepState* state;
};

}  // namespace trainbench
// NOLINTEND(modernize-avoid-c-arrays)
