// Picks this rank's GPU, and refuses a driver, toolkit, cuDNN or precision that cannot serve it.
#pragma once

#include "kernels/cuda/module.h"

namespace trainbench::cuda {

struct SelectedDevice {
  DeviceInfo info;
  int multiprocessors;
};

// Makes it the calling thread's current device.
SelectedDevice select_device(const CudaOptions& options);

}  // namespace trainbench::cuda
