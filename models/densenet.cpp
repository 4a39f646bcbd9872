// DenseNet-121 (Huang et al., 2017), named and initialised as in torchvision.
#include <fmt/core.h>

#include "models/catalogue.h"

namespace trainbench {
namespace {

constexpr int64_t kGrowth = 32;
constexpr Inits kDenseNetInits = {kaiming_normal, nullptr};

// The layers are named `name`.norm`suffix` and `name`.conv`suffix`.
Value norm_relu_conv(Network& net, const std::string& name, const char* suffix, Value x,
                     int64_t channels, Window window = {}) {
  x = relu(net, batch_norm(net, name + ".norm" + suffix, x));
  return conv(net, name + ".conv" + suffix, x, channels, window, kDenseNetInits);
}

Value dense_block(Network& net, int block, Value x, int layers) {
  for (int layer = 1; layer <= layers; ++layer) {
    const std::string name = fmt::format("features.denseblock{}.denselayer{}", block, layer);
    const Value y = norm_relu_conv(net, name, "1", x, 4 * kGrowth);
    x = concat(net, {x, norm_relu_conv(net, name, "2", y, kGrowth, {.size = 3, .pad = 1})});
  }
  return x;
}

Network build_densenet(const Task& task) {
  Network net;
  Value x = images(net, task.image, task.pixels);
  x = conv(net, "features.conv0", x, 64, {.size = 7, .stride = 2, .pad = 3}, kDenseNetInits);
  x = relu(net, batch_norm(net, "features.norm0", x));
  x = max_pool(net, x, {.size = 3, .stride = 2, .pad = 1});
  for (const auto& [block, layers] : {std::pair{1, 6}, {2, 12}, {3, 24}}) {
    x = dense_block(net, block, x, layers);
    x = norm_relu_conv(net, fmt::format("features.transition{}", block), "", x, net[x].shape.c / 2);
    x = average_pool(net, x, 2);
  }
  x = relu(net, batch_norm(net, "features.norm5", dense_block(net, 4, x, 16)));
  x = dense(net, "classifier", global_average_pool(net, x), task.classes, {.bias = zeros});
  cross_entropy(net, x, task.label_smoothing);
  return net;
}

}  // namespace

Model densenet121() { return imagenet_model("densenet121", {.cpu = 1, .cuda = 1}, build_densenet); }

}  // namespace trainbench
