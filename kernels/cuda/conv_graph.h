// Describes a convolution op, with whatever is fused into it, as a graph of cuDNN operations.
#pragma once

#include <string>

#include "graph/program.h"
#include "kernels/cuda/descriptor.h"

namespace trainbench::cuda {

struct ConvOperand {
  int64_t uid;
  TensorId tensor;
  bool is_output;
  bool is_by_channel;
};

struct ConvGraph {
  std::string key;  // Equal for ops that can share a plan.
  bool is_fused = false;
  int64_t operand_bytes = 0;
  std::vector<Descriptor> operations;
  std::vector<ConvOperand> operands;
};

ConvGraph conv_graph(const Program& program, const Conv& op);
ConvGraph conv_graph(const Program& program, const ConvDataGradient& op);
ConvGraph conv_graph(const Program& program, const ConvWeightGradient& op);

}  // namespace trainbench::cuda
