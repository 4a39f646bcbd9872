// Convolutions and dense layers.
#pragma once

#include "graph/network.h"

namespace trainbench {

// The inputs and outputs that each weight of a layer meets.
struct Fans {
  int64_t in;
  int64_t out;
};
using InitRule = Init (*)(Fans);

// PyTorch's default for weights and biases, then the rules of torch.nn.init.
Init uniform_by_fan_in(Fans fans);
Init kaiming_uniform(Fans fans);
Init kaiming_normal(Fans fans);
Init kaiming_normal_by_fan_out(Fans fans);
Init zeros(Fans fans);

struct Inits {
  InitRule weight = uniform_by_fan_in;
  InitRule bias = uniform_by_fan_in;  // With null, the layer has none.
};

// For a convolution before a batch norm, as in torchvision's ResNets.
constexpr Inits kNoBias = {kaiming_normal_by_fan_out, nullptr};

Value conv(Network& net, const std::string& name, Value x, int64_t channels, Window window,
           Inits inits = {});
// Reads all of x, flattened.
Value dense(Network& net, const std::string& name, Value x, int64_t channels, Inits inits = {});

// Nothing, unless the value is a convolution's.
std::optional<Window> conv_window(const Network& net, Value value);
bool is_dense(const Network& net, Value value);

}  // namespace trainbench
