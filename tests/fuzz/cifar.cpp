// Fuzzes CIFAR-10's records: each gives one label in range, and one whole image.
#include "datasets/images/formats.h"

#include "tests/fuzz/target.h"

void trainbench::fuzz(std::string_view input) {
  CifarImages images;
  parse_cifar("cifar", input, 10, images);
  require(images.pixels.size() + images.labels.size() == input.size());
  for (const int32_t label : images.labels) require(label >= 0 && label < 10);
}
