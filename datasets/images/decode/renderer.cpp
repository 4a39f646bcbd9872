#include "datasets/images/decode/renderer.h"

#include <algorithm>

namespace trainbench::photos {
namespace {

Extent shrunken(Extent extent, int shrink) {
  return {(extent.width + shrink - 1) / shrink, (extent.height + shrink - 1) / shrink};
}

}  // namespace

void Renderer::render(Decoder& photo, const Crop& crop, Fidelity fidelity, int side,
                      std::byte* target) {
  const double spare = std::min(crop.width, crop.height) / (side * static_cast<int>(fidelity));
  int shrink = photo.max_shrink();
  while (shrink > 1 && shrink > spare) shrink /= 2;
  const auto [width, height] = shrunken(photo.extent(), shrink);
  columns_.plan(crop.left / shrink, crop.width / shrink, width, side, crop.is_flipped);
  rows_.plan(crop.top / shrink, crop.height / shrink, height, side, false);
  photo.decode(
      shrink, {columns_.begin, rows_.begin, columns_.end - columns_.begin, rows_.end - rows_.begin},
      pixels_);
  resize(pixels_, columns_, rows_, scratch_, target);
}

void Renderer::verify(Decoder& photo) {
  const int shrink = photo.max_shrink();
  const auto [width, height] = shrunken(photo.extent(), shrink);
  photo.decode(shrink, {0, height - 1, width, 1}, pixels_);
}

}  // namespace trainbench::photos
