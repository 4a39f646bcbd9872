// Activations and their gradients.
#include <limits>

#include "kernels/reference/ops/context.h"

namespace trainbench::reference {
namespace {

Numbers upstream(Context& m, const Upstream& up) {
  const int64_t channels = up.shape.c;
  Numbers dy = m.at(up.dy);
  if (up.dy2 != kNone) {
    const Window strided{.stride = up.dy2_stride};
    for_each_tap(up.pool.output(up.shape), strided, [&](int64_t to, int, int64_t from) {
      for (int64_t c = 0; c < channels; ++c)
        dy[(to * channels) + c] += m.at(up.dy2)[(from * channels) + c];
    });
  }
  if (up.argmax == kNone) {
    return generate(dy.size(), [&](size_t i) {
      const auto bits = static_cast<unsigned>(m.channel(up.mask, i / 8, 255));
      return ((bits >> (i % 8)) & 1) != 0 ? dy[i] : 0;
    });
  }
  Numbers g(up.shape.elements());
  for_each_tap(up.shape, up.pool, [&](int64_t to, int tap, int64_t from) {
    for (int64_t c = 0; c < channels; ++c) {
      if (m.at(up.argmax)[(from * channels) + c] == tap)
        g[(to * channels) + c] += dy[(from * channels) + c];
    }
  });
  return g;
}

}  // namespace

void evaluate(Context& m, const Activate& op) {
  m.set(op.y, [&](size_t i) {
    const double sum = m.term(op.first, i) + m.term(op.second, i);
    return op.relu ? std::max(sum, 0.0) : sum;
  });
  if (op.mask == kNone) return;
  Numbers& mask = m.zeroed(op.mask);
  const Numbers& y = m.at(op.y);
  for (size_t i = 0; i < y.size(); ++i) mask[i / 8] += y[i] > 0 ? 1 << (i % 8) : 0;
}

void evaluate(Context& m, const ActivatePool& op) {
  const Shape in = m.shape(op.term.x);
  Numbers& y = m.at(op.y);
  std::ranges::fill(y, -std::numeric_limits<double>::infinity());
  Numbers argmax(y.size());
  for_each_tap(in, op.window, [&](int64_t from, int tap, int64_t to) {
    for (int64_t c = 0; c < in.c; ++c) {
      const double x = m.term(op.term, (from * in.c) + c);
      const int64_t i = (to * in.c) + c;
      if (x <= y[i]) continue;
      y[i] = op.relu ? std::max(x, 0.0) : x;
      argmax[i] = op.relu && x <= 0 ? kNoArgmax : tap;
    }
  });
  if (op.argmax != kNone) m.at(op.argmax) = argmax;
}

void evaluate(Context& m, const ActivationBackward& op) {
  const Numbers g = upstream(m, op.upstream);
  if (op.g != kNone) m.at(op.g) = g;
  if (op.d_bias != kNone) {
    m.at(op.d_bias) = sum_by_channel(g.size(), op.upstream.shape.c, [&](size_t i) { return g[i]; });
  }
  for (const Norm& norm : op.norms) m.norm_sums(norm, g);
}

void evaluate(Context& m, const NormGradient& op) {
  const Numbers g = upstream(m, op.upstream);
  for (const Norm& norm : op.norms) {
    m.set(norm.dx, [&](size_t i) {
      return (g[i] * m.channel(norm.dx_of_g, i)) + (m.at(norm.x)[i] * m.channel(norm.dx_of_x, i)) +
             m.channel(norm.dx_constant, i);
    });
  }
}

}  // namespace trainbench::reference
