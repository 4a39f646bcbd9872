// What the CPU binds each op with. Each family of ops has a file in this folder.
#pragma once

#include "kernels/cpu/backend.h"
#include "kernels/cpu/bfloat16.h"
#include "kernels/cpu/range.h"
#include "kernels/cpu/workers.h"

namespace trainbench::cpu {

struct Context {
  const Binding& b;
  DataType type;  // Of the op's activations: fp32 or bf16.
  CpuConv conv;
  Workers& workers;

  [[nodiscard]] bool is_bf16() const { return type == DataType::kBf16; }

  // Shares rows of `width` elements among the threads.
  template <typename Args>
  [[nodiscard]] Launch over_rows(int64_t rows, int64_t width, const Args& args,
                                 void (*kernel)(const Args&, Range)) const {
    return [=, &pool = workers, parts = workers.parts_for(rows * width)] {
      pool.split(parts, rows, [&](int, int64_t begin, int64_t end) { kernel(args, {begin, end}); });
    };
  }
  // Shares a flat tensor's elements, in whole vectors.
  template <typename Args>
  [[nodiscard]] Launch over_elements(int64_t count, const Args& args,
                                     void (*kernel)(const Args&, Range)) const {
    constexpr int64_t kWidestVector = 16;
    return [=, &pool = workers] {
      pool.split(pool.parts_for(count), divide_up(count, kWidestVector),
                 [&](int, int64_t begin, int64_t end) {
                   kernel(args, {begin * kWidestVector, std::min(end * kWidestVector, count)});
                 });
    };
  }
};

// Throws RunError "unsupported".
[[noreturn]] void refuse(std::string_view op);

#define TRAINBENCH_DECLARE(Name) Launch bind(const Context& context, const Name& op);
TRAINBENCH_OPS(TRAINBENCH_DECLARE)
#undef TRAINBENCH_DECLARE

Launch bind_op(const Binding& binding, const Op& op, CpuConv conv, Workers& workers);

}  // namespace trainbench::cpu
