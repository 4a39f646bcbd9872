// A split that is held whole in memory.
#pragma once

#include <cstring>

#include "base/digest.h"
#include "base/error.h"
#include "datasets/dataset.h"

namespace trainbench {

class MemorySplit final : public Split {
 public:
  MemorySplit(std::string pixels, std::vector<int32_t> labels)
      : pixels_(std::move(pixels)), labels_(std::move(labels)) {}

  [[nodiscard]] int64_t size() const override { return std::ssize(labels_); }
  [[nodiscard]] uint32_t digest() const {
    return trainbench::digest(pixels_, trainbench::digest(labels_));
  }

  void load(const BatchRequest& request, int32_t* labels, std::byte* pixels) override {
    const size_t image_bytes = pixels_.size() / labels_.size();
    for (const int64_t index : request.indices) {
      *labels++ = labels_[index];
      std::memcpy(pixels, &pixels_[index * image_bytes], image_bytes);
      pixels += image_bytes;
    }
  }

 private:
  std::string pixels_;
  std::vector<int32_t> labels_;
};

// Throws InputError, naming `file` and the image, for a label outside the classes.
template <typename Label>
std::vector<int32_t> checked_labels(const std::string& file, std::span<const Label> labels,
                                    int64_t classes) {
  for (size_t i = 0; i < labels.size(); ++i) {
    const int64_t label = labels[i];
    if (label >= 0 && label < classes) continue;
    throw InputError("{}: image {} has label {}, out of range for {} classes (see --classes)", file,
                     i, label, classes);
  }
  return {labels.begin(), labels.end()};
}

}  // namespace trainbench
