// Everything a back end can be asked to do, as plain structs that name tensors.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/shape.h"
#include "graph/step_state.h"

namespace trainbench {

// An index into Program::tensors. An operand left at kNone is absent, and its part is skipped.
using TensorId = int;
constexpr TensorId kNone = -1;

// x * scale + shift, by channel.
struct Affine {
  TensorId scale = kNone;
  TensorId shift = kNone;
};

struct Term {
  TensorId x = kNone;
  Affine affine;
};

// The operands of one batch norm. Each op that takes it uses only some of them.
struct Norm {
  TensorId x = kNone;
  TensorId gamma = kNone;
  TensorId beta = kNone;
  TensorId mean = kNone;
  TensorId inv_std = kNone;
  TensorId d_gamma = kNone;
  TensorId d_beta = kNone;
  // dx = g * dx_of_g + x * dx_of_x + dx_constant, where g is the gradient of the output.
  TensorId dx_of_g = kNone;
  TensorId dx_of_x = kNone;
  TensorId dx_constant = kNone;
  TensorId dx = kNone;
};

// The gradient that reaches an activation, described instead of stored: dy + dy2, then routed
// back through a max pool (argmax) or a ReLU (mask).
struct Upstream {
  Shape shape;  // Of the result, so before any pool.
  TensorId dy = kNone;
  TensorId dy2 = kNone;
  int dy2_stride = 1;  // dy2 holds only every stride-th row and column; the rest are zero.
  TensorId mask = kNone;
  TensorId argmax = kNone;
  Window pool;
};

// y = pixels * scale + shift by colour channel, with each row padded with zeros to y's width.
struct ConvertImages {
  static constexpr std::string_view kName = "convert_images";
  TensorId pixels, y;
  int colours;
  std::array<float, 4> scale, shift;
  std::optional<SpaceToDepth> blocks;  // If set, y is laid out so.
};

// With a prologue, x is read as relu(x * scale + shift). sum and square_sum are y's, by channel.
// With a shortcut too, it is read as relu(x * scale + shift + shortcut), which is also stored.
struct Conv {
  static constexpr std::string_view kName = "conv";
  ConvShape shape;
  TensorId x, w, y;
  Affine prologue;
  TensorId sum = kNone;
  TensorId square_sum = kNone;
  Term shortcut;
  TensorId activation = kNone;
};

// The work of a ActivationBackward that follows relu(sum of norms + shortcut), done as dx is
// produced.
struct ReluNormEpilogue {
  std::vector<Norm> norms;  // One, or two and no shortcut.
  TensorId shortcut = kNone;
  TensorId addend = kNone;  // The gradient from the activation's other reader.
};

struct ConvDataGradient {
  static constexpr std::string_view kName = "conv_data_gradient";
  ConvShape shape;
  TensorId dy, w, dx;
  std::optional<ReluNormEpilogue> epilogue;
};

struct ConvWeightGradient {
  static constexpr std::string_view kName = "conv_weight_gradient";
  ConvShape shape;
  TensorId x, dy, dw;
  Affine prologue;
  bool on_side_stream = false;  // May run beside later ops, until the next JoinSideStream.
};

// Space to depth gives a filter of odd size one more row and column. They lie over real pixels, so
// unlike other padding they get gradients, which this sets to zero.
struct ClearPaddedTaps {
  static constexpr std::string_view kName = "clear_padded_taps";
  SpaceToDepth blocks;
  TensorId dw;
};

// Waits for the side stream. Naming its operands here keeps their memory from being reused.
struct JoinSideStream {
  static constexpr std::string_view kName = "join_side_stream";
  std::vector<TensorId> operands;
};

// Takes the batch's moments, from x or from sums already made, and updates the running ones.
struct NormFromBatch {
  static constexpr std::string_view kName = "norm_from_batch";
  Norm norm;
  TensorId running_mean, running_var;
  Affine affine;  // The result, in the type of its tensors.
  TensorId sum = kNone;
  TensorId square_sum = kNone;
};

struct NormFromRunning {
  static constexpr std::string_view kName = "norm_from_running";
  TensorId gamma, beta, running_mean, running_var;
  Affine affine;
};

// y = relu(first + second). The mask has a bit an element, set where y > 0. y may be first.x.
struct Activate {
  static constexpr std::string_view kName = "activate";
  Term first, second;
  bool relu;
  TensorId y;
  TensorId mask = kNone;
};

// y = max_pool(relu(term)). argmax has a byte an output: the first maximum's place in its window.
struct ActivatePool {
  static constexpr std::string_view kName = "activate_pool";
  Term term;
  bool relu;
  Window window;
  TensorId y;
  TensorId argmax = kNone;
};

// One pass over the upstream gradient: stores it in g (which may be dy), and sums it into the
// gradients of a bias or of batch norms, along with the norms' dx coefficients.
struct ActivationBackward {
  static constexpr std::string_view kName = "gather_gradient";
  Upstream upstream;
  TensorId g = kNone;
  TensorId d_bias = kNone;
  std::vector<Norm> norms;  // At most two.
};

// Writes each norm's dx, which may be its x.
struct NormGradient {
  static constexpr std::string_view kName = "norm_gradient";
  Upstream upstream;
  std::vector<Norm> norms;  // One or two.
};

struct AveragePool {
  static constexpr std::string_view kName = "average_pool";
  TensorId x, y;
};

struct AveragePoolGradient {
  static constexpr std::string_view kName = "average_pool_gradient";
  TensorId dy, dx;
};

// The mask is a hash of the step's seed, `layer` and the position, so the op is its own gradient.
struct Dropout {
  static constexpr std::string_view kName = "dropout";
  TensorId x, y, controls;
  float rate;
  uint32_t layer;
};

// Softmax cross-entropy. Adds to the state's totals; d_logits is weighted and loss-scaled. An
// image with a negative label counts for nothing. Among equal logits the lower class ranks first.
struct Loss {
  static constexpr std::string_view kName = "loss";
  TensorId logits, labels, controls, state;
  int classes;
  TensorId d_logits = kNone;
  float smoothing = 0;  // The share of the target that is spread evenly over all classes.
};

// y = x * factor, between fp32 and a 16-bit type either way, or within that type. y may be x.
struct Convert {
  static constexpr std::string_view kName = "convert";
  TensorId x, y;
  float factor = 1;  // Other than 1 only in fp16.
};

struct Zero {
  static constexpr std::string_view kName = "zero";
  TensorId y;
};

// Sets the state's overflow flag if any gradient is not finite.
struct CheckOverflow {
  static constexpr std::string_view kName = "check_overflow";
  TensorId gradients, state;
};

// One optimiser step over all weights, unless the state's overflow flag is set.
struct Update {
  static constexpr std::string_view kName = "update";
  Optimizer optimizer;
  TensorId weights, gradients, controls, state;
  TensorId moment;                 // SGD's velocity, or Adadelta's mean squared gradient.
  TensorId second_moment = kNone;  // Adadelta's mean squared step.
  TensorId weights_16bit = kNone;  // The 16-bit copy that convolutions read.
};

// Halves the loss scale after an overflow, doubles it after a clean stretch, clears the flag.
struct AdjustLossScale {
  static constexpr std::string_view kName = "adjust_loss_scale";
  TensorId state;
};

using Op = std::variant<ConvertImages, Conv, ConvDataGradient, ConvWeightGradient, ClearPaddedTaps,
                        JoinSideStream, NormFromBatch, NormFromRunning, Activate, ActivatePool,
                        ActivationBackward, NormGradient, AveragePool, AveragePoolGradient, Dropout,
                        Loss, Convert, Zero, CheckOverflow, Update, AdjustLossScale>;

struct Accesses {
  std::vector<TensorId> reads;
  std::vector<TensorId> writes;
};

Accesses accesses(const Op& op);
std::string_view name(const Op& op);

}  // namespace trainbench
