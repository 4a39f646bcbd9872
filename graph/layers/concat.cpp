// Concatenation by channel.
#include "base/error.h"
#include "graph/compiler/backward.h"
#include "graph/compiler/forward.h"
#include "graph/layers/layers.h"

namespace trainbench {
namespace {

struct ConcatLayer final : Layer {
  void forward(Forward& f, const Node& node) const override {
    const TensorId y = f.output(node);
    int64_t to = 0;
    for (size_t part = 0; part < node.inputs.size(); ++part) {
      const int64_t count = f.network[node.inputs[part]].shape.c;
      f.emit(CopyChannels{f.input(node, part), kNone, y, 0, to, count});
      to += count;
    }
  }

  void backward(Backward& b, const Node& node) const override {
    const auto [dy, addend] = b.gradient_and_addend(node.value);
    int64_t from = 0;
    for (size_t part = 0; part < node.inputs.size(); ++part) {
      const int64_t count = b.network[node.inputs[part]].shape.c;
      if (b.needs_gradient(node.inputs[part]))
        b.emit(CopyChannels{dy, addend, b.input_gradient(node, part), from, 0, count});
      from += count;
    }
  }
};

}  // namespace

Value concat(Network& net, const std::vector<Value>& parts) {
  Shape shape = net[parts.at(0)].shape;
  shape.c = 0;
  for (const Value part : parts) {
    if (net[part].shape.h != shape.h || net[part].shape.w != shape.w)
      throw InputError("cannot concatenate {} and {}", net.describe(parts[0]), net.describe(part));
    shape.c += net[part].shape.c;
  }
  return net.append({std::make_shared<ConcatLayer>(), parts, shape});
}

}  // namespace trainbench
