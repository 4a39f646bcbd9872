#include "graph/compiler/fusion/fuse.h"

#include <array>

#include "graph/layers/activation.h"

namespace trainbench {
namespace {

// Grows one activation backwards from its output, over values that nothing else reads.
void absorb_inputs(Network& net, Node node, bool training) {
  ActivationLayer merged = *net.as<ActivationLayer>(node.value);
  // Takes over the layer of input `index` if it passes the test, and returns that layer.
  const auto absorb = [&](size_t index, auto test) -> std::optional<ActivationLayer> {
    const Node input = net[node.inputs[index]];
    const auto* layer = net.as<ActivationLayer>(input.value);
    if (layer == nullptr || !net.has_one_reader(input.value) || !test(*layer)) return std::nullopt;
    node.inputs[index] = input.inputs.front();
    node.inputs.insert(node.inputs.end(), input.inputs.begin() + 1, input.inputs.end());
    net.replace({.value = input.value});
    net.replace(node);
    return *layer;
  };
  if (merged.pool && absorb(0, [](const auto& layer) { return layer.relu; })) merged.relu = true;
  if (merged.relu && !merged.pool &&
      absorb(0, [](const auto& layer) { return layer.terms.size() == 2; }))
    merged.terms.resize(2);
  for (size_t i = 0; i < merged.terms.size() && merged.terms[i].kind == Scaling::kNothing; ++i) {
    // Backward has no op that sums one gradient into two biases.
    const bool may_take_bias = merged.terms.size() == 1 || !training;
    const auto scaling = absorb(i, [&](const ActivationLayer& layer) {
      return layer.terms[0].kind == Scaling::kNorm ||
             (layer.terms[0].kind == Scaling::kBias && may_take_bias);
    });
    if (scaling) merged.terms[i] = scaling->terms[0];
  }
  node.layer = std::make_shared<ActivationLayer>(merged);
  net.replace(node);
}

}  // namespace

std::string_view name(Fusion fusion) {
  constexpr std::array<std::string_view, 4> kNames = {"none", "kernels", "sums", "full"};
  return kNames.at(static_cast<size_t>(fusion));
}

Network fuse(const Network& network, Fusion fusion, bool training) {
  Network fused = network;
  if (fusion == Fusion::kUnfused) return fused;
  for (Value value = network.nodes().back().value; value >= 0; --value) {
    if (fused.as<ActivationLayer>(value) != nullptr) absorb_inputs(fused, fused[value], training);
  }
  return fused;
}

}  // namespace trainbench
