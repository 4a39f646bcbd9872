// Samples on the host, as named fields, whatever their source.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace trainbench {

namespace photos {
struct Tree;
}

struct ImageSize {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;

  [[nodiscard]] int64_t elements() const { return height * width * channels; }
  bool operator==(const ImageSize&) const = default;
};

// One of the arrays that make up a sample. A program's inputs are matched to these by name.
struct DataField {
  std::string name;
  std::vector<int64_t> dims;  // Of one sample, as are the bytes.
  int64_t bytes;
};

struct ImageInfo {
  enum : uint8_t { kPixels, kLabels };  // The order of fields(). A label is an int32_t.

  ImageSize size;
  int64_t classes = 0;
  bool has_float_pixels = false;               // Floats are fed as they are; bytes are normalised.
  std::shared_ptr<const photos::Tree> photos;  // The files behind the splits, if they are photos.

  [[nodiscard]] std::vector<DataField> fields() const;
};

// What kind of samples a data set holds, and their sizes.
using DataInfo = std::variant<ImageInfo>;

// The samples of one step on one rank.
struct BatchRequest {
  std::span<const int64_t> indices;
  int64_t epoch = 0;      // Seeds the augmentation, along with each index.
  bool training = false;  // Photos get a random crop and flip, instead of the centre crop.
};

// The label of an image that counts for nothing: no loss, and no answer right or wrong.
constexpr int32_t kNoLabel = -1;

// What load() has passed over under DataOptions::skip_bad_images.
struct SkippedImages {
  int64_t replaced = 0;    // In training, by another image, so that the step's work stays the same.
  int64_t unlabelled = 0;  // Otherwise: given kNoLabel.
  std::vector<std::string> examples;  // The first few, each as "PATH: cause".
};

class Split {
 public:
  virtual ~Split() = default;

  [[nodiscard]] virtual int64_t size() const = 0;
  // Writes each of the data set's fields, one sample after another, at its address in `fields`.
  virtual void load(const BatchRequest& request, std::span<std::byte* const> fields) = 0;
  // Says what the next load() will ask for, so that slow work can run beside the step.
  // The indices are valid only during the call.
  virtual void prefetch(const BatchRequest& /*request*/) {}
  // Those since the last call.
  virtual SkippedImages take_skipped() { return {}; }
};

struct Dataset {
  std::string name;  // For the record: never a path.
  DataInfo info;
  bool is_shuffled = true;
  bool is_synthetic = false;  // `train` is this rank's one batch, and repeats.
  uint32_t digest = 0;        // Of the contents, so that ranks can tell whether they agree.
  std::shared_ptr<Split> train;
  std::shared_ptr<Split> evaluation;  // Either may be null.

  [[nodiscard]] std::vector<DataField> fields() const;
};

struct DataOptions {
  // What the model takes when the data does not decide.
  ImageSize image;
  int64_t classes = 0;
  // What the user asked for, which the data must allow.
  std::optional<int64_t> asked_size;
  std::optional<int64_t> asked_classes;
  uint64_t seed = 0;
  int threads = 1;  // For decoding.
  bool skip_bad_images = false;
};

constexpr int64_t kMaxChannels = 4;
constexpr int64_t kMaxImageSide = 4096;

// Images [first, first + count) of one endless seeded sequence, so that two ranks see what one
// rank with twice the batch would.
Dataset synthetic_dataset(const DataOptions& options, int64_t first, int64_t count);

// Recognises `path` by its contents. Throws InputError.
Dataset open_dataset(const std::filesystem::path& path, const DataOptions& options);

}  // namespace trainbench
