// Batch norm's statistics. The ops of activation.h apply them, and take their gradients.
#pragma once

#include "graph/ops/op.h"

namespace trainbench {

// PyTorch's defaults.
constexpr float kNormEpsilon = 1e-5F;
constexpr float kNormMomentum = 0.1F;

// x * scale + shift, by channel.
struct Affine {
  TensorId scale = kNone;
  TensorId shift = kNone;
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

  // Those of summing g into the gradients of the parameters and the coefficients of dx.
  [[nodiscard]] Accesses summing() const {
    return {{x, gamma, mean, inv_std}, {d_gamma, d_beta, dx_of_g, dx_of_x, dx_constant}};
  }
};

// Takes the batch's moments, from x or from sums already made, and updates the running ones.
struct NormFromBatch {
  static constexpr std::string_view kName = "norm_from_batch";
  Norm norm;
  TensorId running_mean, running_var;
  Affine affine;  // The result, in the type of its tensors.
  TensorId sum = kNone;
  TensorId square_sum = kNone;

  [[nodiscard]] Accesses accesses() const {
    return {{sum == kNone ? norm.x : kNone, sum, square_sum, norm.gamma, norm.beta, running_mean,
             running_var},
            {norm.mean, norm.inv_std, running_mean, running_var, affine.scale, affine.shift}};
  }
};

struct NormFromRunning {
  static constexpr std::string_view kName = "norm_from_running";
  TensorId gamma, beta, running_mean, running_var;
  Affine affine;

  [[nodiscard]] Accesses accesses() const {
    return {{gamma, beta, running_mean, running_var}, {affine.scale, affine.shift}};
  }
};

}  // namespace trainbench
