// Chooses an engine for each convolution, and runs it on the compute or the side stream.
#pragma once

#include "kernels/cuda/engine_tuner.h"
#include "kernels/cuda/module.h"
#include "kernels/cuda/plans.h"

namespace trainbench::cuda {

class Convolutions {
 public:
  // `backend` allocates, captures and times for the tuner, and holds the choices.
  Convolutions(Backend& backend, const Queue& compute, cudaStream_t side, CudaOptions options);

  Launch bind(const ConvGraph& graph, const Binding& binding, Tuning tuning, Lane lane);
  void join_side_stream() const;

 private:
  // A stream's handle, and its largest workspace for as long as some launch uses that.
  struct Station {
    cudaStream_t stream;
    Cudnn handle;
    std::weak_ptr<std::byte> workspace;
    int64_t workspace_bytes = 0;
  };
  PlanRunner runner(Station& station, int64_t workspace_bytes);
  const Plan& choose(const ConvGraph& graph, const Binding& binding, Tuning tuning);
  std::vector<Candidate> bind_candidates(const std::vector<Plan>& plans, const ConvGraph& graph,
                                         const Binding& binding);

  Backend& backend_;
  Queue queue_;
  CudaOptions options_;
  Station compute_;
  Station side_;
  Event fork_ = make_event();
  Event join_ = make_event();
  std::map<std::string, Plan> plans_;
};

}  // namespace trainbench::cuda
