// Asks cuDNN which engines can run a graph, and builds their execution plans.
#pragma once

#include <optional>
#include <set>

#include "kernels/backend.h"
#include "kernels/cuda/cudnn/conv_graph.h"

namespace trainbench::cuda {

// A live device's handle, or the serialised properties of one that is not here.
struct PlanTarget {
  Precision precision;
  cudnnHandle_t handle = nullptr;
  std::optional<Descriptor> properties;
};

struct Plan {
  std::string engine;  // Its number and knob settings, such as "engine 58 k2=3 k14=1".
  std::string family;  // What all of its settings share, such as "conv sums: engine 58".
  Descriptor descriptor;
  int64_t workspace_bytes;
  bool may_add_atomically;  // Into its sums by channel, which must then start at zero.
};

struct PlanRequest {
  size_t count = 1;
  std::string wanted;             // If set, only this engine and setting.
  std::set<std::string> shunned;  // Families.
};

// The first plans in the order of cuDNN's heuristics. Those are often one engine with different
// knobs, so if several are asked for and all are of one family, one of another is added.
std::vector<Plan> build_plans(const ConvGraph& graph, const PlanTarget& target,
                              const PlanRequest& request = {});

// Where a plan runs. Plans on one stream can share a workspace, and those on two cannot.
struct PlanRunner {
  cudnnHandle_t handle;
  cudaStream_t stream;
  Buffer workspace;
};

Launch bind_plan(const Plan& plan, const ConvGraph& graph, const Binding& binding,
                 const PlanRunner& runner);

}  // namespace trainbench::cuda
