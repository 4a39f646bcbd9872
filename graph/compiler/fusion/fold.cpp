// Moves batch norm's scale into the convolution before it, for inference.
#include <algorithm>
#include <cmath>

#include "graph/compiler/fusion/fuse.h"
#include "graph/layers/activation.h"

namespace trainbench {
namespace {

bool can_fold(const Network& net, const Node& node) {
  const auto* layer = net.as<ActivationLayer>(node.value);
  return layer != nullptr && layer->is_norm(0) && conv_window(net, node.inputs.front()) &&
         net.has_one_reader(node.inputs.front());
}

}  // namespace

Network fold_norms(const Network& network) {
  Network folded = network;
  for (Node node : network.nodes()) {
    if (!can_fold(network, node)) continue;
    node.layer =
        std::make_shared<ActivationLayer>(std::vector<Scaling>{{Scaling::kBias, node.value}});
    folded.replace(node);
  }
  return folded;
}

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
  for (const Node& node : network.nodes()) {
    if (!can_fold(network, node)) continue;
    const Value norm = node.value;
    const auto gamma = values_of(norm, Role::kWeight);
    const auto mean = values_of(norm, Role::kRunningMean);
    const auto variance = values_of(norm, Role::kRunningVar);
    const Parameter& matrix = to.find(node.inputs.front(), Role::kWeight);
    const int64_t row = matrix.stored.elements() / matrix.stored.n;
    float* bias = &folded.trained[to.find(norm, Role::kBias).offset];
    // gamma * (conv(x) - mean) / deviation + beta is linear in the convolution's weights.
    for (int64_t c = 0; c < node.shape.c; ++c) {
      const double scale = gamma[c] / std::sqrt(double{variance[c]} + kNormEpsilon);
      bias[c] = static_cast<float>(bias[c] - (mean[c] * scale));
      for (float& weight : std::span(folded.trained).subspan(matrix.offset + (c * row), row))
        weight = static_cast<float>(weight * scale);
    }
  }
  return folded;
}

}  // namespace trainbench
