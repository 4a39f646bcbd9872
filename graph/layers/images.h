// The input of an image model, which is staged as "pixels".
#pragma once

#include <array>

#include "graph/network.h"

namespace trainbench {

// How staged pixels become the network's input: pixel * scale + shift, by colour.
struct PixelFormat {
  DataType type = DataType::kU8;
  std::array<float, 4> scale = {1, 1, 1, 1};
  std::array<float, 4> shift = {};
};

Value images(Network& net, const Shape& image, const PixelFormat& format);

// How the value is rearranged for the one convolution that reads it. Only images can be.
std::optional<SpaceToDepth> space_to_depth(const Network& net, Value value,
                                           const LayoutOptions& options);

}  // namespace trainbench
