// The layer that ends a network.
#include "base/error.h"
#include "graph/compiler/backward.h"
#include "graph/compiler/forward.h"
#include "graph/layers/layers.h"

namespace trainbench {
namespace {

struct CrossEntropyLayer final : Layer {
  explicit CrossEntropyLayer(float label_smoothing) : smoothing(label_smoothing) {}

  float smoothing;

  [[nodiscard]] bool is_loss() const override { return true; }
  // One op gives the loss and its gradient.
  void forward(Forward& f, const Node& node) const override {
    const Value logits = node.inputs[0];
    Loss op{f.program.outputs["logits"] = f.input(node),
            f.staged("labels", {.n = f.options.batch}, DataType::kI32), f.program.controls,
            f.program.state, static_cast<int>(f.network[logits].shape.c)};
    if (f.options.training) {
      op.d_logits = f.notes<TensorId>(node.value) = f.activation(f.shape(logits));
      op.smoothing = smoothing;
    }
    f.emit(op);
  }
  void backward(Backward& b, const Node& node) const override {
    b.add_gradient(node.inputs[0], {b.notes<TensorId>(node.value)});
  }
};

}  // namespace

void cross_entropy(Network& net, Value logits, float label_smoothing) {
  if (net[logits].shape.pixels() != 1)
    throw InputError("the loss needs one logit a class, and not {}", net.describe(logits));
  net.append({std::make_shared<CrossEntropyLayer>(label_smoothing), {logits}});
}

}  // namespace trainbench
