// Which part of a photo the model sees, by the rules of torchvision's ImageNet transforms.
#pragma once

#include "base/random.h"
#include "datasets/images/decode/decoder.h"

namespace trainbench::photos {

// In the photo's own pixels, which need not be whole.
struct Crop {
  double left = 0;
  double top = 0;
  double width = 0;
  double height = 0;
  bool is_flipped = false;
};

// RandomResizedCrop and RandomHorizontalFlip.
Crop random_crop(Extent photo, Random& random);

// What Resize(side * 256 / 224) and then CenterCrop(side) would keep.
Crop centre_crop(Extent photo, int side);

}  // namespace trainbench::photos
