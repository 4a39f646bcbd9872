// Dropout.
#include "kernels/reference/ops/context.h"

namespace trainbench::reference {

void evaluate(Context& m, const Dropout& op) {
  const uint32_t key = dropout_key(m.memory.controls.dropout_seed, op.layer);
  m.set(op.y, [&](size_t i) {
    return dropout_hash(key, i) * 0x1p-32 < op.rate ? 0 : m.at(op.x)[i] / (1.0 - op.rate);
  });
}

}  // namespace trainbench::reference
