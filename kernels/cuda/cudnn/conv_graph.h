// Describes a convolution op, with whatever is fused into it, as a graph of cuDNN operations.
#pragma once

#include <string>

#include "graph/program.h"
#include "kernels/cuda/cudnn/descriptor.h"

namespace trainbench::cuda {

struct ConvOperand {
  int64_t uid;
  TensorId tensor;
  bool is_output;
  bool is_by_channel;
};

struct ConvGraph {
  std::variant<Conv, ConvDataGradient, ConvWeightGradient> op;
  std::string key;      // Equal for ops that can share a plan.
  std::string pattern;  // The key without its sizes. cuDNN numbers engines within a pattern.
  bool is_fused = false;
  // Prologues and epilogues take only the engines that were built for them. A generic one would
  // keep a layer from falling back, at an unknown cost to its whole level.
  bool may_compile = true;
  int64_t operand_bytes = 0;
  std::vector<Descriptor> operations;
  std::vector<ConvOperand> operands;
};

ConvGraph conv_graph(const Program& program, const Conv& op);
ConvGraph conv_graph(const Program& program, const ConvDataGradient& op);
ConvGraph conv_graph(const Program& program, const ConvWeightGradient& op);

}  // namespace trainbench::cuda
