// Times cuDNN's engines for one convolution, after checking them against one another.
#pragma once

#include "kernels/backend.h"
#include "kernels/cuda/conv_graph.h"

namespace trainbench::cuda {

struct Candidate {
  std::string engine;
  Launch launch;
};

// Runs it. False if cuDNN refuses, which it does for some plans only now.
bool launches(Backend& backend, const Candidate& candidate);

// Overwrites the operands. Engines that disagree with the majority are added to the back end's
// rejections; if there is no majority, throws RunError.
size_t fastest_sound_engine(Backend& backend, const Queue& queue, Precision precision,
                            const ConvGraph& graph, const Binding& binding,
                            const std::vector<Candidate>& candidates);

}  // namespace trainbench::cuda
