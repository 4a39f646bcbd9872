// The two ways to run a convolution on a CPU. Both keep activations in NHWC.
#pragma once

#include "kernels/cpu/workers.h"

namespace trainbench::cpu {

enum class ConvPass : uint8_t { kForward, kDataGradient, kWeightGradient };

// In the gradient passes `y` is dy, and the result goes to `x` or `w`.
struct ConvCall {
  ConvPass pass;
  ConvShape shape;
  float* x;
  float* w;
  float* y;
  bool has_fixed_weights = false;
};

Launch bind_onednn_conv(const ConvCall& call, Workers& workers);
Launch bind_direct_conv(const ConvCall& call, Workers& workers);

Library onednn_library();

}  // namespace trainbench::cpu
