// Chooses an engine for each convolution, and runs it on the compute or the side stream.
#pragma once

#include "kernels/cuda/module.h"
#include "kernels/cuda/plans.h"

namespace trainbench::cuda {

class Convolutions {
 public:
  // `backend` allocates, captures and times for the tuner, and holds the choices.
  Convolutions(Backend& backend, const Queue& compute, cudaStream_t side,
               const CudaOptions& options);

  Launch bind(const ConvGraph& graph, const Binding& binding, Tuning tuning, Lane lane);
  void join_side_stream() const;
  [[nodiscard]] int64_t workspace_bytes() const {
    return (side_.workspace ? 2 : 1) * kWorkspaceBytes;
  }

 private:
  struct Runner {
    Cudnn handle;
    DeviceMemory workspace;
  };
  const Plan& choose(const ConvGraph& graph, const Binding& binding, Tuning tuning);

  Backend& backend_;
  Queue queue_;
  cudaStream_t side_stream_;
  CudaOptions options_;
  Runner compute_;
  Runner side_;  // Made on first use.
  Event fork_ = make_event();
  Event join_ = make_event();
  std::map<std::string, Plan> plans_;
};

}  // namespace trainbench::cuda
