// Casts, which float64 has no need of, and clearing.
#include "kernels/reference/ops/context.h"

namespace trainbench::reference {

void evaluate(Context& m, const Convert& op) {
  m.set(op.y, [&](size_t i) { return m.at(op.x)[i] * op.factor; });
}

void evaluate(Context& m, const Zero& op) { m.zeroed(op.y); }

}  // namespace trainbench::reference
