// Asks cuDNN which engines can run a graph, and builds their execution plans.
#pragma once

#include <optional>

#include "kernels/backend.h"
#include "kernels/cuda/conv_graph.h"

namespace trainbench::cuda {

// Engines that want more are passed over. Each stream has a workspace of this size.
constexpr int64_t kWorkspaceBytes = 256 << 20;

// A live device's handle, or the serialised properties of one that is not here.
struct PlanTarget {
  Precision precision;
  cudnnHandle_t handle = nullptr;
  std::optional<Descriptor> properties;
};

struct Plan {
  std::string engine;  // Its number and knob settings, such as "engine 58 k2=3 k14=1".
  Descriptor descriptor;
};

// Up to `most` plans in the order of cuDNN's heuristics; with `wanted`, only that engine's.
std::vector<Plan> build_plans(const ConvGraph& graph, const PlanTarget& target, size_t most,
                              const std::string& wanted = {});

// Runs `plan` on the stream of `handle`.
Launch bind_plan(const Plan& plan, const ConvGraph& graph, const Binding& binding,
                 cudnnHandle_t handle, void* workspace);

}  // namespace trainbench::cuda
