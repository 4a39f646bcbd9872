#include "graph/compiler/fuse.h"

#include <algorithm>
#include <array>

namespace trainbench {

std::string_view name(Fusion fusion) {
  constexpr std::array<std::string_view, 4> kNames = {"none", "kernels", "sums", "full"};
  return kNames.at(static_cast<size_t>(fusion));
}

std::string name(const Layer& conv, Form form) {
  constexpr std::array kNames = {"sums", "prologue", "residual_prologue", "epilogue"};
  return conv.name + " " + kNames.at(static_cast<size_t>(form));
}

std::vector<Stage> fuse(const Network& network, Fusion fusion, bool training) {
  std::vector<Stage> stages;
  std::vector<bool> taken(network.size());
  // Each stage grows backwards from its output, over values that nothing else reads.
  for (Value output = network.logits(); output >= 0; --output) {
    if (taken[output]) continue;
    const auto take = [&](Value& value, LayerKind kind) {
      const bool is_private = fusion != Fusion::kUnfused && network.readers(value).size() == 1;
      if (network[value].kind != kind || (value != output && !is_private)) return false;
      taken[value] = true;
      value = network[value].input;
      return true;
    };
    const auto term = [&](Value value, bool may_take_bias) {
      Value x = value;
      const bool has_affine =
          take(x, LayerKind::kBatchNorm) || (may_take_bias && take(x, LayerKind::kBias));
      return StageTerm{x, has_affine ? value : kNoValue};
    };

    Stage stage{output};
    Value value = output;
    stage.pool = take(value, LayerKind::kMaxPool);
    stage.relu = take(value, LayerKind::kRelu);
    const Value other = network[value].other;
    if (!stage.pool && take(value, LayerKind::kAdd)) {
      // Backward has no op that sums one gradient into two biases.
      stage.terms = {term(value, !training), term(other, !training)};
    } else if (const StageTerm only = term(value, true); only.x != output) {
      stage.terms = {only};
    }
    stages.push_back(stage);
  }
  std::ranges::reverse(stages);
  return stages;
}

}  // namespace trainbench
