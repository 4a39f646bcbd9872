// The CPU back end, which computes in fp32.
#pragma once

#include "kernels/backend.h"

namespace trainbench {

enum class CpuConv : uint8_t { kOneDnn, kDirect };

// The direct kernels where they have been measured faster, which is with AVX2; else oneDNN.
// A rule and not a timing, so that a seed always gives the same weights on one machine.
CpuConv default_cpu_conv();

struct CpuOptions {
  int threads = 1;
  CpuConv conv = default_cpu_conv();
};

std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options);

}  // namespace trainbench
