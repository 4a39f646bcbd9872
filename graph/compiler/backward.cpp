#include "graph/compiler/backward.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "graph/compiler/update.h"

namespace trainbench {

Backward::Backward(Lowering forward, const Network& unfused)
    : Lowering(std::move(forward)), needs_gradient_(tensors.size()), parts_(tensors.size()) {
  for (const Parameter& parameter : layout.parameters()) {
    if (!parameter.is_trained()) continue;
    unfinished_.insert(parameter.offset);
    needs_gradient_[parameter.layer] = true;
  }
  for (const Node& node : unfused.nodes()) {
    if (std::ranges::any_of(node.inputs, [&](Value x) { return needs_gradient(x); }))
      needs_gradient_[node.value] = true;
  }
}

void Backward::run() {
  for (Value value = network.nodes().back().value; value >= 0; --value) {
    const Node& node = network[value];
    if (!node.layer || !needs_gradient(value)) continue;
    node.layer->backward(*this, node);
    file_new_parts();
    close_finished_buckets();
  }
  for (const Parameter& parameter : layout.parameters()) {
    if (parameter.is_trained() && unfinished_.contains(parameter.offset))
      throw InputError("no layer gives '{}' a gradient", parameter.name);
  }
}

TensorId Backward::summed_gradient(Value value) {
  const Upstream up = partial_gradients(value);
  if (up.dy2 == kNone) return up.dy;
  const TensorId sum = activation(up.shape);
  emit(ActivationBackward{.upstream = up, .g = sum});
  return sum;
}

Upstream Backward::partial_gradients(Value value) {
  const std::vector<PartialGradient> parts = std::exchange(parts_[value], {});
  if (parts.empty()) throw InputError("no gradient reaches {}", network.describe(value));
  // The last part to arrive is never a strided one.
  Upstream up{.shape = shape(value), .dy = parts.back().tensor};
  if (parts.size() == 2) {
    up.dy2 = parts.front().tensor;
    up.dy2_stride = parts.front().stride;
  }
  return up;
}

std::pair<TensorId, TensorId> Backward::gradient_and_addend(Value value) {
  if (parts_[value].size() == 2 && parts_[value].front().stride > 1)
    return {summed_gradient(value), kNone};
  const Upstream up = partial_gradients(value);
  return {up.dy, up.dy2};
}

bool Backward::has_shared_gradient(Value value) const {
  return std::ranges::any_of(parts_[value], &PartialGradient::is_shared);
}

TensorId Backward::input_gradient(const Node& node, size_t index) {
  const TensorId dx = activation(shape(node.inputs[index]));
  add_gradient(node.inputs[index], {dx});
  return dx;
}

void Backward::add_gradient(Value value, const PartialGradient& part) {
  if (needs_gradient(value)) new_parts_.emplace_back(value, part);
}

// Only once their node's ops are out, since a third part emits the sum of the first two.
void Backward::file_new_parts() {
  for (const auto& [value, part] : std::exchange(new_parts_, {})) {
    if (parts_[value].size() == 2) {
      const TensorId sum = summed_gradient(value);
      parts_[value].push_back({sum});
    }
    parts_[value].push_back(part);
  }
}

TensorId Backward::parameter_gradient(Value layer, Role role) {
  const Parameter& p = layout.find(layer, role);
  unfinished_.erase(p.offset);
  return range(p.is_matrix() && is_16bit() ? Region::kGradients16Bit : Region::kGradients, p.offset,
               p.offset + p.stored.elements());
}

void Backward::emit_on_side_stream(const Op& op) {
  emit(op);
  side_operands_ = accesses(op).reads;
}

void Backward::join_side_stream() {
  if (!side_operands_.empty()) emit(JoinSideStream{std::exchange(side_operands_, {})});
}

void Backward::close_finished_buckets() {
  const std::vector<BucketRange>& ranges = layout.buckets();
  while (program.buckets.size() < ranges.size() &&
         (unfinished_.empty() || *unfinished_.begin() >= ranges[program.buckets.size()].end)) {
    join_side_stream();
    lower_bucket(*this);
  }
}

}  // namespace trainbench
