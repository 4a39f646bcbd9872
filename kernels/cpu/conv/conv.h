// The ways to run a convolution on a CPU. All keep activations in NHWC.
#pragma once

#include "kernels/cpu/workers.h"

namespace trainbench::cpu {

enum class ConvPass : uint8_t { kForward, kDataGradient, kWeightGradient };

// In the gradient passes `y` is dy, and the result goes to `x` or `w`.
struct ConvCall {
  ConvPass pass;
  ConvShape shape;
  DataType type;  // Of all three tensors: fp32 or bf16. Sums are always fp32.
  void* x;
  void* w;
  void* y;
  bool has_fixed_weights = false;
};

Launch bind_onednn_conv(const ConvCall& call, Workers& workers);
Launch bind_direct_conv(const ConvCall& call, Workers& workers);
// Whether Winograd's F(4x4, 3x3) takes this convolution, and is faster than the direct kernels.
// It is a rule and not a timing, so that a seed gives the same weights every night.
bool suits_winograd(const ConvCall& call);
Launch bind_winograd_conv(const ConvCall& call, Workers& workers);

Library onednn_library();
// Whether oneDNN can use the matrix units of Intel's AMX here, which our own kernels do not.
bool onednn_has_amx();
// As ProductKernels::spin. Call it only if onednn_has_amx(), which also gets Linux's permission.
double spin_amx(int64_t rounds);

}  // namespace trainbench::cpu
