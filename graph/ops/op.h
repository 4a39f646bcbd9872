// What every op is made of. CUDA sources include this folder, so it stays C++17.
//
// An op is a plain struct that names tensors. Its kName appears in profiles and tuning caches, and
// so never changes.
#pragma once

#include <string_view>
#include <vector>

#include "graph/shape.h"

// Marks a formula that CPU and GPU code both call.
#ifdef __CUDACC__
#define TRAINBENCH_SHARED __host__ __device__ __forceinline__
#else
#define TRAINBENCH_SHARED inline
#endif

namespace trainbench {

// An index into Program::tensors. An operand left at kNone is absent, and its part is skipped.
using TensorId = int;
constexpr TensorId kNone = -1;

struct Accesses {
  std::vector<TensorId> reads;
  std::vector<TensorId> writes;

  void add(const Accesses& more) {
    reads.insert(reads.end(), more.reads.begin(), more.reads.end());
    writes.insert(writes.end(), more.writes.begin(), more.writes.end());
  }
};

}  // namespace trainbench
