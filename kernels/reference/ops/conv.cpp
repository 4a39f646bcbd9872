// Convolutions, a product at a time.
#include "kernels/reference/ops/context.h"

namespace trainbench::reference {
namespace {

// Calls visit(x index, w index, y index) for every product of a convolution.
template <typename Visit>
void for_each_product(const ConvShape& shape, Visit visit) {
  const int64_t channels = shape.input.c;
  const int taps = shape.window.size * shape.window.size;
  for_each_tap(shape.input, shape.window, [&](int64_t in, int tap, int64_t out) {
    for (int64_t k = 0; k < shape.outputs; ++k) {
      for (int64_t c = 0; c < channels; ++c) {
        visit((in * channels) + c, (((k * taps) + tap) * channels) + c, (out * shape.outputs) + k);
      }
    }
  });
}

Numbers conv_input(Context& m, TensorId x, const Affine& prologue, const Term& shortcut = {}) {
  if (prologue.scale == kNone) return m.at(x);
  return generate(m.at(x).size(), [&](size_t i) {
    return std::max(m.term({x, prologue}, i) + m.term(shortcut, i), 0.0);
  });
}

}  // namespace

void evaluate(Context& m, const Conv& op) {
  const Numbers x = conv_input(m, op.x, op.prologue, op.shortcut);
  if (op.activation != kNone) m.at(op.activation) = x;
  const Numbers& w = m.at(op.w);
  Numbers& y = m.zeroed(op.y);
  for_each_product(op.shape, [&](int64_t i, int64_t j, int64_t k) { y[k] += x[i] * w[j]; });
  if (op.sum == kNone) return;
  m.at(op.sum) = sum_by_channel(y.size(), op.shape.outputs, [&](size_t i) { return y[i]; });
  m.at(op.square_sum) =
      sum_by_channel(y.size(), op.shape.outputs, [&](size_t i) { return y[i] * y[i]; });
}

void evaluate(Context& m, const ConvDataGradient& op) {
  const Numbers& dy = m.at(op.dy);
  const Numbers& w = m.at(op.w);
  Numbers& dx = m.zeroed(op.dx);
  for_each_product(op.shape, [&](int64_t i, int64_t j, int64_t k) { dx[i] += dy[k] * w[j]; });
  if (!op.epilogue) return;
  const auto& [norms, shortcut, addend] = *op.epilogue;
  for (size_t i = 0; i < dx.size(); ++i) {
    double before_relu = m.channel(shortcut, i);
    for (const Norm& norm : norms)
      before_relu += (m.normalised(norm, i) * m.channel(norm.gamma, i)) + m.channel(norm.beta, i);
    dx[i] = before_relu > 0 ? dx[i] + m.channel(addend, i) : 0;
  }
  for (const Norm& norm : norms) m.norm_sums(norm, dx);
}

void evaluate(Context& m, const ConvWeightGradient& op) {
  const Numbers x = conv_input(m, op.x, op.prologue);
  const Numbers& dy = m.at(op.dy);
  Numbers& dw = m.zeroed(op.dw);
  for_each_product(op.shape, [&](int64_t i, int64_t j, int64_t k) { dw[j] += x[i] * dy[k]; });
}

void evaluate(Context& /*m*/, const JoinSideStream& /*op*/) {}

}  // namespace trainbench::reference
