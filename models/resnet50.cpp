// ResNet-50 v1.5 (He et al., 2015, with the stride on the 3x3), named as in torchvision.
#include "models/catalogue.h"

namespace trainbench {
namespace {

Value bottleneck(Network& net, const std::string& name, Value x, int64_t width, int stride) {
  const auto conv_norm = [&](const char* filter, const char* norm, Value input, int64_t channels,
                             Window window) {
    return batch_norm(net, name + norm, conv(net, name + filter, input, channels, window, kNoBias));
  };
  Value y = relu(net, conv_norm(".conv1", ".bn1", x, width, {}));
  y = relu(net, conv_norm(".conv2", ".bn2", y, width, {.size = 3, .stride = stride, .pad = 1}));
  y = conv_norm(".conv3", ".bn3", y, 4 * width, {});
  if (stride != 1 || net[x].shape.c != 4 * width) {
    x = conv_norm(".downsample.0", ".downsample.1", x, 4 * width, {.stride = stride});
  }
  return relu(net, add(net, y, x));
}

Network build_resnet50(const Task& task) {
  Network net;
  Value x = images(net, task.image, task.pixels);
  x = conv(net, "conv1", x, 64, {.size = 7, .stride = 2, .pad = 3}, kNoBias);
  x = max_pool(net, relu(net, batch_norm(net, "bn1", x)), {.size = 3, .stride = 2, .pad = 1});
  constexpr std::array kBlocks = {3, 4, 6, 3};
  for (int stage = 0; stage < 4; ++stage) {
    for (int block = 0; block < kBlocks.at(stage); ++block) {
      const std::string name = "layer" + std::to_string(stage + 1) + "." + std::to_string(block);
      x = bottleneck(net, name, x, 64 << stage, stage > 0 && block == 0 ? 2 : 1);
    }
  }
  x = dense(net, "fc", global_average_pool(net, x), task.classes);
  cross_entropy(net, x, task.label_smoothing);
  return net;
}

}  // namespace

Model resnet50() { return imagenet_model("resnet50", {.cpu = 3, .cuda = 3}, build_resnet50); }

}  // namespace trainbench
