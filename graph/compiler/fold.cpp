#include "graph/compiler/fold.h"

#include <algorithm>
#include <cmath>

#include "graph/step_state.h"

namespace trainbench {

Weights fold_weights(const Network& network, const ParameterLayout& from, const Weights& weights,
                     const ParameterLayout& to) {
  const auto values_of = [&](Value layer, Role role) {
    const Parameter& parameter = from.find(layer, role);
    return weights.buffer_of(parameter).subspan(parameter.offset, parameter.stored.elements());
  };
  Weights folded(to);
  for (const Parameter& parameter : to.parameters()) {
    std::ranges::copy(values_of(parameter.layer, parameter.role),
                      folded.buffer_of(parameter).begin() + parameter.offset);
  }
  const Network without_norms = network.with_norms_folded();
  for (Value norm = 0; norm < network.size(); ++norm) {
    if (network[norm].kind == without_norms[norm].kind) continue;
    const auto gamma = values_of(norm, Role::kWeight);
    const auto mean = values_of(norm, Role::kRunningMean);
    const auto variance = values_of(norm, Role::kRunningVar);
    const Parameter& matrix = to.find(network[norm].input, Role::kWeight);
    const int64_t row = matrix.stored.elements() / matrix.stored.n;
    float* bias = &folded.trained[to.find(norm, Role::kBias).offset];
    // gamma * (conv(x) - mean) / deviation + beta is linear in the convolution's weights.
    for (int64_t c = 0; c < network[norm].shape.c; ++c) {
      const double scale = gamma[c] / std::sqrt(double{variance[c]} + kNormEpsilon);
      bias[c] = static_cast<float>(bias[c] - (mean[c] * scale));
      for (float& weight : std::span(folded.trained).subspan(matrix.offset + (c * row), row))
        weight = static_cast<float>(weight * scale);
    }
  }
  return folded;
}

}  // namespace trainbench
