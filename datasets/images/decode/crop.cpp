// Which part of a photo the model sees, by the rules of torchvision's ImageNet transforms.
#include <algorithm>
#include <cmath>

#include "datasets/images/decode/renderer.h"

namespace trainbench::photos {

Crop random_crop(Extent photo, Random& random) {
  constexpr int kAttempts = 10;
  constexpr double kMinArea = 0.08;
  constexpr double kMaxAspect = 4.0 / 3;
  const double width = photo.width;
  const double height = photo.height;
  Crop crop{.is_flipped = random.below(2) == 1};
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const double area = width * height * random.uniform(kMinArea, 1);
    const double aspect = std::pow(kMaxAspect, random.uniform(-1, 1));
    crop.width = std::round(std::sqrt(area * aspect));
    crop.height = std::round(std::sqrt(area / aspect));
    if (crop.width < 1 || crop.width > width || crop.height < 1 || crop.height > height) continue;
    crop.left = std::floor(random.uniform(0, width - crop.width + 1));
    crop.top = std::floor(random.uniform(0, height - crop.height + 1));
    return crop;
  }
  // Fall back to the largest centre crop whose aspect ratio is allowed, as for a panorama.
  crop.width = std::min(width, std::round(height * kMaxAspect));
  crop.height = std::min(height, std::round(width * kMaxAspect));
  crop.left = std::floor((width - crop.width) / 2);
  crop.top = std::floor((height - crop.height) / 2);
  return crop;
}

Crop centre_crop(Extent photo, int side) {
  const int64_t resized_short = int64_t{side} * 256 / 224;
  const int64_t photo_short = std::min(photo.width, photo.height);
  const auto span = [&](int length) {
    const int64_t resized = resized_short * length / photo_short;
    const double scale = length / static_cast<double>(resized);
    // Round half to even, as Python does.
    const double start = std::nearbyint(static_cast<double>(resized - side) / 2);
    return std::pair{start * scale, side * scale};
  };
  const auto [left, width] = span(photo.width);
  const auto [top, height] = span(photo.height);
  return {left, top, width, height};
}

}  // namespace trainbench::photos
