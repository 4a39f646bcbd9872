#include "kernels/reference/run.h"

#include "kernels/reference/ops/context.h"

namespace trainbench::reference {

void run(const Program& program, const Op& op, Memory& memory) {
  Context context{program, memory};
  std::visit([&](const auto& each) { evaluate(context, each); }, op);
}

}  // namespace trainbench::reference
