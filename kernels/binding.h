// What an op is bound to, and what that gives. CUDA sources include this, so it stays C++17.
#pragma once

#include <functional>

#include "graph/program.h"

namespace trainbench {

// Queues work on the device, and may return before it has run.
using Launch = std::function<void()>;

// A program with the device address of each of its tensors.
struct Binding {
  const Program& program;
  std::vector<void*> addresses;

  template <typename T = void>
  [[nodiscard]] T* at(TensorId id) const {
    return id == kNone ? nullptr : static_cast<T*>(addresses[id]);
  }
  [[nodiscard]] const Shape& shape(TensorId id) const { return program.tensors[id].shape; }
  [[nodiscard]] DataType type(TensorId id) const { return program.tensors[id].type; }
};

// Tuning times the candidates for each convolution, and overwrites its operands.
enum class Tuning : uint8_t { kOff, kOn };

}  // namespace trainbench
