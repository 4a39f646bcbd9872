// Groups a network's layers into the stages that become ops.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/network.h"

namespace trainbench {

// Each level includes those before it.
enum class Fusion : uint8_t {
  kUnfused,  // One op a layer. This defines what the others must compute.
  kKernels,  // Norm or bias, add, ReLU and pool share a pass; convolutions are plain.
  kSums,     // Convolutions also emit batch norm's sums.
  kFull,     // They also apply the previous norm, add and ReLU, and take those gradients.
};

std::string_view name(Fusion fusion);

// What the last two levels fuse into a convolution. Each can fall back in one layer alone.
enum class Form : uint8_t {
  kSums,              // It emits batch norm's sums.
  kPrologue,          // It and its weight gradient apply the previous norm and ReLU.
  kResidualPrologue,  // It applies the previous block's norms, add and ReLU, and stores the result.
  kEpilogue,          // Its data gradient takes the gradient of either activation.
};

// Such as "layer1.0.conv2 prologue".
std::string name(const Layer& conv, Form form);

// The forms to do without, by name, each with the reason.
using Fallbacks = std::map<std::string, std::string>;

// One input of an activation: `x`, through the norm or bias layer `affine` if there is one.
struct StageTerm {
  Value x;
  Value affine = kNoValue;
};

// One layer or, if it has terms, the activation pool(relu(sum of terms)).
struct Stage {
  Value output;
  std::vector<StageTerm> terms;
  bool relu = false;
  bool pool = false;
};

std::vector<Stage> fuse(const Network& network, Fusion fusion, bool training);

}  // namespace trainbench
