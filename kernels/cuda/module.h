// The entry point of the CUDA module, which is loaded at run time so that the program starts on
// hosts with no NVIDIA library.
#pragma once

#include "kernels/backend.h"

namespace trainbench {

struct CudaOptions {
  Precision precision = Precision::kFp16;
  int local_rank = 0;                 // Picks the device; ranks wrap around if there are fewer.
  std::function<void()> on_progress;  // Called for each plan built or timed.
};

// The caller owns the result. Throws RunError, with the remedy, if the GPU stack is unusable.
using MakeCudaBackend = Backend*(const CudaOptions& options);
constexpr const char* kMakeCudaBackendSymbol = "trainbench_make_cuda_backend";

}  // namespace trainbench
