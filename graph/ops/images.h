// The ops that turn staged pixels into a network's input.
#pragma once

#include <array>
#include <optional>

#include "graph/ops/op.h"

namespace trainbench {

// y = pixels * scale + shift by colour channel, with each row padded with zeros to y's width.
struct ConvertImages {
  static constexpr std::string_view kName = "convert_images";
  TensorId pixels, y;
  int colours;
  std::array<float, 4> scale, shift;
  std::optional<SpaceToDepth> blocks;  // If set, y is laid out so.

  [[nodiscard]] Accesses accesses() const { return {{pixels}, {y}}; }
};

// Space to depth gives a filter of odd size one more row and column. They lie over real pixels, so
// unlike other padding they get gradients, which this sets to zero.
struct ClearPaddedTaps {
  static constexpr std::string_view kName = "clear_padded_taps";
  SpaceToDepth blocks;
  TensorId dw;

  [[nodiscard]] Accesses accesses() const { return {{dw}, {dw}}; }
};

}  // namespace trainbench
