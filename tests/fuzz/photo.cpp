// Fuzzes JPEG and PNG files through checking, cropping and resizing.
#include "base/digest.h"
#include "datasets/images/decode/renderer.h"
#include "tests/fuzz/target.h"

void trainbench::fuzz(std::string_view input) {
  using namespace photos;
  const Extent extent = open_image(input)->extent();
  require(extent.width > 0 && extent.height > 0);
  if (extent.width * extent.height > 1 << 20) return;  // Larger ones are only slower.
  Random random(digest(input));
  const int side = 1 + static_cast<int>(random.below(40));
  std::vector<std::byte> target(side * side * 3);
  Renderer renderer;
  renderer.render(*open_image(input), random_crop(extent, random), Fidelity::kTraining, side,
                  target.data());
  Renderer().render(*open_image(input), centre_crop(extent, side), Fidelity::kEvaluation, side,
                    target.data());
  renderer.verify(*open_image(input));
}
