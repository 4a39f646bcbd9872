// Turns a crop of a photo into the model's input, decoding no more than that needs.
#pragma once

#include "base/random.h"
#include "datasets/images/decode/resize.h"

namespace trainbench::photos {

// The part of a photo that the model sees, in the photo's own pixels, which need not be whole.
struct Crop {
  double left = 0;
  double top = 0;
  double width = 0;
  double height = 0;
  bool is_flipped = false;
};

// torchvision's RandomResizedCrop and RandomHorizontalFlip.
Crop random_crop(Extent photo, Random& random);

// What Resize(side * 256 / 224) and then CenterCrop(side) would keep.
Crop centre_crop(Extent photo, int side);

// How far a JPEG may be shrunk as it is decoded, which saves time but blurs a little. The value
// is the least number of decoded pixels for each output pixel, along a side.
enum class Fidelity : uint8_t { kTraining = 1, kEvaluation = 2 };

// One for each thread: it keeps its buffers from photo to photo.
class Renderer {
 public:
  // Writes side x side x RGB.
  void render(Decoder& photo, const Crop& crop, Fidelity fidelity, int side, std::byte* target);
  // Decodes to the last row, only to find damage.
  void verify(Decoder& photo);

 private:
  Pixels pixels_;
  Taps columns_;
  Taps rows_;
  std::vector<float> scratch_;
};

}  // namespace trainbench::photos
