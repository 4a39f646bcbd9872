// The average pool and its gradient.
#include "kernels/reference/ops/context.h"

namespace trainbench::reference {
namespace {

double area(const Shape& in) { return static_cast<double>(in.h * in.w); }
int64_t pooled(const Shape& in, int64_t i) {
  return (i / (in.h * in.w * in.c) * in.c) + (i % in.c);
}

}  // namespace

void evaluate(Context& m, const AveragePool& op) {
  const Shape in = m.shape(op.x);
  Numbers& y = m.zeroed(op.y);
  for (int64_t i = 0; i < in.elements(); ++i) y[pooled(in, i)] += m.at(op.x)[i] / area(in);
}

void evaluate(Context& m, const AveragePoolGradient& op) {
  const Shape in = m.shape(op.dx);
  m.set(op.dx,
        [&](size_t i) { return m.at(op.dy)[pooled(in, static_cast<int64_t>(i))] / area(in); });
}

}  // namespace trainbench::reference
