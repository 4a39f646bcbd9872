// Copying channels.
#include "kernels/reference/ops/context.h"

namespace trainbench::reference {

void evaluate(Context& m, const CopyChannels& op) {
  const Shape x = m.shape(op.x);
  for (int64_t pixel = 0; pixel < x.pixels(); ++pixel) {
    for (int64_t c = 0; c < op.padded_count(); ++c) {
      const int64_t i = (pixel * x.c) + op.from + c;
      m.at(op.y)[(pixel * m.shape(op.y).c) + op.to + c] =
          c < op.count ? m.at(op.x)[i] + m.channel(op.addend, i) : 0;
    }
  }
}

}  // namespace trainbench::reference
