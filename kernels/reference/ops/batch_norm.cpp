// Batch norm's statistics and sums.
#include "kernels/reference/ops/context.h"

namespace trainbench::reference {
namespace {

void set_affine(Context& m, const Affine& affine, TensorId gamma, TensorId beta,
                const Numbers& mean, const Numbers& variance) {
  m.set(affine.scale, [&](size_t c) { return m.at(gamma)[c] / std::sqrt(variance[c] + 1e-5); });
  m.set(affine.shift, [&](size_t c) { return m.at(beta)[c] - (mean[c] * m.at(affine.scale)[c]); });
}

}  // namespace

void evaluate(Context& m, const NormFromBatch& op) {
  const size_t channels = m.at(op.norm.mean).size();
  const auto count = static_cast<double>(m.shape(op.norm.x).pixels());
  Numbers& mean = m.at(op.norm.mean);
  Numbers variance;
  if (op.sum != kNone) {
    mean = generate(channels, [&](size_t c) { return m.at(op.sum)[c] / count; });
    variance = generate(
        channels, [&](size_t c) { return (m.at(op.square_sum)[c] / count) - (mean[c] * mean[c]); });
  } else {
    const Numbers& x = m.at(op.norm.x);
    mean = sum_by_channel(x.size(), channels, [&](size_t i) { return x[i] / count; });
    variance = sum_by_channel(x.size(), channels, [&](size_t i) {
      return std::pow(x[i] - mean[i % channels], 2) / count;
    });
  }
  m.set(op.norm.inv_std, [&](size_t c) { return 1 / std::sqrt(variance[c] + 1e-5); });
  m.set(op.running_mean,
        [&](size_t c) { return (0.9 * m.at(op.running_mean)[c]) + (0.1 * mean[c]); });
  m.set(op.running_var, [&](size_t c) {
    return (0.9 * m.at(op.running_var)[c]) + (0.1 * variance[c] * count / std::max(count - 1, 1.0));
  });
  set_affine(m, op.affine, op.norm.gamma, op.norm.beta, mean, variance);
}

void evaluate(Context& m, const NormFromRunning& op) {
  set_affine(m, op.affine, op.gamma, op.beta, m.at(op.running_mean), m.at(op.running_var));
}

void Context::norm_sums(const Norm& norm, const Numbers& g) {
  const size_t channels = at(norm.mean).size();
  const auto count = static_cast<double>(shape(norm.x).pixels());
  at(norm.d_beta) = sum_by_channel(g.size(), channels, [&](size_t i) { return g[i]; });
  at(norm.d_gamma) =
      sum_by_channel(g.size(), channels, [&](size_t i) { return g[i] * normalised(norm, i); });
  set(norm.dx_of_g, [&](size_t c) { return at(norm.gamma)[c] * at(norm.inv_std)[c]; });
  set(norm.dx_of_x, [&](size_t c) {
    return -at(norm.dx_of_g)[c] * at(norm.inv_std)[c] * at(norm.d_gamma)[c] / count;
  });
  set(norm.dx_constant, [&](size_t c) {
    return (-at(norm.dx_of_g)[c] * at(norm.d_beta)[c] / count) -
           (at(norm.dx_of_x)[c] * at(norm.mean)[c]);
  });
}

}  // namespace trainbench::reference
