#include "graph/layers/average_pool.h"

#include "graph/compiler/backward.h"
#include "graph/compiler/forward.h"

namespace trainbench {
namespace {

struct AveragePoolLayer final : Layer {
  void forward(Forward& f, const Node& node) const override {
    f.emit(AveragePool{f.input(node), f.output(node)});
  }
  void backward(Backward& b, const Node& node) const override {
    b.emit(AveragePoolGradient{b.summed_gradient(node.value), b.input_gradient(node)});
  }
};

}  // namespace

Value global_average_pool(Network& net, Value x) {
  return net.append({std::make_shared<AveragePoolLayer>(), {x}, {.c = net[x].shape.c}});
}

}  // namespace trainbench
