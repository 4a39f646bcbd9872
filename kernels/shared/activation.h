// The activation ops' addresses, which the CPU and CUDA kernels share. It stays C++17.
#pragma once

#include "kernels/shared/batch_norm.h"

namespace trainbench {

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
  NormArgs norms[2];  // NOLINT(modernize-avoid-c-arrays): device code cannot use std::array.
};

inline TermArgs resolve(const Binding& b, const Term& term) {
  return {b.at(term.x), b.at<float>(term.affine.scale), b.at<float>(term.affine.shift)};
}

inline GradientArgs resolve(const Binding& b, const Upstream& up, const std::vector<Norm>& norms) {
  const Shape dy_shape = up.pool.output(up.shape);
  GradientArgs args{{up.shape, dy_shape, Window{.stride = up.dy2_stride}.output(dy_shape),
                     b.at(up.dy), b.at(up.dy2), up.dy2_stride, b.at<uint8_t>(up.mask),
                     b.at<uint8_t>(up.argmax), up.pool}};
  for (const Norm& norm : norms) args.norms[args.norm_count++] = resolve(b, norm);
  return args;
}

inline ActivateArgs resolve(const Binding& b, const Activate& op) {
  return {b.shape(op.y), resolve(b, op.first), resolve(b, op.second),
          op.relu,       b.at(op.y),           b.at<uint8_t>(op.mask)};
}

inline PoolArgs resolve(const Binding& b, const ActivatePool& op) {
  return {b.shape(op.term.x), b.shape(op.y),           op.window, resolve(b, op.term), op.relu,
          b.at(op.y),         b.at<uint8_t>(op.argmax)};
}

inline GradientArgs resolve(const Binding& b, const ActivationBackward& op) {
  GradientArgs args = resolve(b, op.upstream, op.norms);
  args.g = b.at(op.g);
  args.d_bias = b.at<float>(op.d_bias);
  return args;
}

inline GradientArgs resolve(const Binding& b, const NormGradient& op) {
  return resolve(b, op.upstream, op.norms);
}

// The outputs [first, last] whose windows cover input `position`, along one axis.
struct Covering {
  int first;
  int last;
};

TRAINBENCH_SHARED Covering covering(const Window& window, int position, int outputs) {
  const int padded = position + window.pad;
  const int last = padded / window.stride;
  return {padded < window.size ? 0 : ((padded - window.size) / window.stride) + 1,
          last < outputs ? last : outputs - 1};
}

}  // namespace trainbench
