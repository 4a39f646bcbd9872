#include "kernels/cpu/ops/context.h"

#include "base/error.h"

namespace trainbench::cpu {

void refuse(std::string_view op) {
  throw RunError("unsupported", "the CPU has no fused, fp16 or space-to-depth form of {}", op);
}

Launch bind_op(const Binding& binding, const Op& op, CpuConv conv, Workers& workers) {
  Context context{binding, DataType::kF32, conv, workers};
  for (const TensorId id : operands(op)) {
    if (binding.type(id) == DataType::kF16) refuse(name(op));
    if (binding.type(id) == DataType::kBf16) context.type = DataType::kBf16;
  }
  return std::visit([&](const auto& each) { return bind(context, each); }, op);
}

}  // namespace trainbench::cpu
