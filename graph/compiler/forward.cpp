#include "graph/compiler/forward.h"

#include "base/error.h"

namespace trainbench {

void Forward::run() {
  for (const Node& node : network.nodes()) {
    if (node.layer) node.layer->forward(*this, node);
  }
  int64_t end = sizeof(StepControls);
  for (const auto& [name, id] : program.inputs) {
    Tensor& tensor = program.tensors[id];
    tensor.offset_bytes = round_up(end, kTensorAlignment);
    end = tensor.offset_bytes + tensor.bytes();
  }
}

void Forward::pass_through(const Node& node) {
  tensors[node.value] = input(node);
  aliases_[node.value] = node.inputs.front();
}

TensorId Forward::staged(const std::string& name, const Shape& shape, DataType type) {
  if (program.inputs.contains(name)) throw InputError("two inputs are named '{}'", name);
  return program.inputs[name] = program.add({shape, type, Region::kInput});
}

}  // namespace trainbench
