// Average pooling.
#include "base/error.h"
#include "graph/compiler/backward.h"
#include "graph/compiler/forward.h"
#include "graph/layers/layers.h"

namespace trainbench {
namespace {

struct AveragePoolLayer final : Layer {
  AveragePoolLayer(int64_t height, int64_t width) : rows(height), columns(width) {}

  int64_t rows, columns;

  void forward(Forward& f, const Node& node) const override {
    f.emit(AveragePool{f.input(node), f.output(node), rows, columns});
  }
  void backward(Backward& b, const Node& node) const override {
    b.emit(
        AveragePoolGradient{b.summed_gradient(node.value), b.input_gradient(node), rows, columns});
  }
};

}  // namespace

Value average_pool(Network& net, Value x, int size) {
  if (size < 1) throw InputError("the average pool after {} needs a size", net.describe(x));
  return net.append({std::make_shared<AveragePoolLayer>(size, size),
                     {x},
                     Window{size, size}.output(net[x].shape)});
}

Value global_average_pool(Network& net, Value x) {
  return net.append({std::make_shared<AveragePoolLayer>(net[x].shape.h, net[x].shape.w),
                     {x},
                     {.c = net[x].shape.c}});
}

}  // namespace trainbench
