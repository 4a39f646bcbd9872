// The way into the CUDA module, which is loaded at run time so that the program starts on
// hosts with no NVIDIA library.
#pragma once

#include "kernels/backend.h"

namespace trainbench {

struct CudaOptions {
  Precision precision = Precision::kFp16;
  int local_rank = 0;                 // Picks the device; ranks wrap around if there are fewer.
  std::function<void()> on_progress;  // Called for each plan built or timed.
};

bool has_nvidia_driver();
constexpr const char* kNoDriver =
    "no NVIDIA driver was found; install one, give the container the GPUs (docker run --gpus all), "
    "or pass --device cpu";

// A symbol of the module, which is loaded on first use and never unloaded. Throws RunError.
void* cuda_module_symbol(const char* name);
// Throws RunError, with the remedy, if the GPU stack is unusable.
std::unique_ptr<Backend> make_cuda_backend(const CudaOptions& options);

}  // namespace trainbench
