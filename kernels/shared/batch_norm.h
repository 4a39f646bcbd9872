// Batch norm's addresses and arithmetic, which the CPU and CUDA kernels share. It stays C++17.
// Activations are untyped, because their precision varies.
#pragma once

#include <cmath>

#include "kernels/binding.h"

namespace trainbench {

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

inline NormArgs resolve(const Binding& b, const Norm& norm) {
  const auto at = [&](TensorId id) { return b.at<float>(id); };
  return {b.at(norm.x),     at(norm.gamma),       at(norm.beta),   at(norm.mean),
          at(norm.inv_std), at(norm.d_gamma),     at(norm.d_beta), at(norm.dx_of_g),
          at(norm.dx_of_x), at(norm.dx_constant), b.at(norm.dx)};
}

inline StatisticsArgs resolve(const Binding& b, const NormFromBatch& op) {
  return {b.shape(op.norm.x),         resolve(b, op.norm),          b.at<float>(op.sum),
          b.at<float>(op.square_sum), b.at<float>(op.running_mean), b.at<float>(op.running_var),
          b.at(op.affine.scale),      b.at(op.affine.shift)};
}

inline StatisticsArgs resolve(const Binding& b, const NormFromRunning& op) {
  return {.shape = b.shape(op.affine.scale),
          .norm = resolve(b, Norm{.gamma = op.gamma, .beta = op.beta}),
          .running_mean = b.at<float>(op.running_mean),
          .running_var = b.at<float>(op.running_var),
          .scale = b.at(op.affine.scale),
          .shift = b.at(op.affine.shift)};
}

struct ScaleShift {
  float scale;
  float shift;
};

TRAINBENCH_SHARED ScaleShift norm_affine(const NormArgs& norm, int c, float mean, float inv_std) {
  const float scale = norm.gamma[c] * inv_std;
  return {scale, norm.beta[c] - (mean * scale)};
}

TRAINBENCH_SHARED ScaleShift running_affine(const StatisticsArgs& args, int c) {
  return norm_affine(args.norm, c, args.running_mean[c],
                     1 / std::sqrt(args.running_var[c] + kNormEpsilon));
}

// Finishes channel c from the sums of (x - origin) and its square. Measuring from one of the
// channel's own values keeps the variance from cancelling when the mean is large.
TRAINBENCH_SHARED ScaleShift finish_moments(const StatisticsArgs& args, int c, double origin,
                                            double sum, double square_sum) {
  const auto count = static_cast<double>(args.shape.pixels());
  const double offset = sum / count;
  const double raw = (square_sum / count) - (offset * offset);
  const double variance = raw < 0 ? 0 : raw;
  const auto mean = static_cast<float>(origin + offset);
  const auto inv_std = static_cast<float>(1 / std::sqrt(variance + kNormEpsilon));
  const auto unbiased = static_cast<float>(count > 1 ? variance * count / (count - 1) : variance);
  // On a GPU, each load that follows a store is one more trip to memory.
  const ScaleShift affine = norm_affine(args.norm, c, mean, inv_std);
  const float running_mean = args.running_mean[c];
  const float running_var = args.running_var[c];
  args.norm.mean[c] = mean;
  args.norm.inv_std[c] = inv_std;
  args.running_mean[c] = running_mean + (kNormMomentum * (mean - running_mean));
  args.running_var[c] = running_var + (kNormMomentum * (unbiased - running_var));
  return affine;
}

// Finishes channel c from the sums of g and of g * (x - mean). With x^ the normalised input,
// dx = gamma * inv_std * (g - mean(g) - x^ * mean(g * x^)), which is linear in g and x.
TRAINBENCH_SHARED void finish_norm_gradient(const NormArgs& norm, int c, double count, double sum,
                                            double centred_sum) {
  const double mean = norm.mean[c];
  const double inv_std = norm.inv_std[c];
  const double of_g = norm.gamma[c] * inv_std;
  const double of_x = -of_g * inv_std * inv_std * centred_sum / count;
  norm.d_beta[c] = static_cast<float>(sum);
  norm.d_gamma[c] = static_cast<float>(centred_sum * inv_std);
  norm.dx_of_g[c] = static_cast<float>(of_g);
  norm.dx_of_x[c] = static_cast<float>(of_x);
  norm.dx_constant[c] = static_cast<float>((-of_g * sum / count) - (of_x * mean));
}

}  // namespace trainbench
