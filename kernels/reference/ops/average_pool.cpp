// The average pool and its gradient.
#include "kernels/reference/ops/context.h"

namespace trainbench::reference {
namespace {

// Calls visit(element of x, element of y, its weight) for each element that a window holds.
template <typename Visit>
void for_each_pooled(const Shape& x, const Shape& y, const auto& op, Visit visit) {
  for (int64_t i = 0; i < x.elements(); ++i) {
    const int64_t h = i / x.c / x.w % x.h / op.rows;
    const int64_t w = i / x.c % x.w / op.columns;
    const int64_t pixel = (((i / (x.h * x.w * x.c) * y.h) + h) * y.w) + w;
    if (h < y.h && w < y.w)
      visit(i, (pixel * x.c) + (i % x.c), 1 / static_cast<double>(op.rows * op.columns));
  }
}

}  // namespace

void evaluate(Context& m, const AveragePool& op) {
  Numbers& y = m.zeroed(op.y);
  for_each_pooled(m.shape(op.x), m.shape(op.y), op,
                  [&](int64_t i, int64_t j, double weight) { y[j] += m.at(op.x)[i] * weight; });
}

void evaluate(Context& m, const AveragePoolGradient& op) {
  Numbers& dx = m.zeroed(op.dx);
  for_each_pooled(m.shape(op.dx), m.shape(op.dy), op,
                  [&](int64_t i, int64_t j, double weight) { dx[i] = m.at(op.dy)[j] * weight; });
}

}  // namespace trainbench::reference
