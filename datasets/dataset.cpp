#include "datasets/dataset.h"

#include <algorithm>

#include "base/formats/safetensors.h"
#include "base/random.h"
#include "datasets/images/formats.h"
#include "datasets/images/photos/tree.h"
#include "datasets/memory_split.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;

// Made on demand, so that a batch too large for memory is refused before any of it exists.
class SyntheticSplit final : public Split {
 public:
  SyntheticSplit(ImageInfo info, uint64_t seed, int64_t first_image, int64_t images)
      : info_(std::move(info)),
        random_(Random(seed).fork(kSyntheticStream)),
        first_(first_image),
        count_(images) {}

  [[nodiscard]] int64_t size() const override { return count_; }
  void load(const BatchRequest& request, std::span<std::byte* const> fields) override {
    auto* labels = reinterpret_cast<int32_t*>(fields[ImageInfo::kLabels]);
    std::byte* pixels = fields[ImageInfo::kPixels];
    const int64_t bytes = info_.size.elements();
    for (int64_t image = 0; image < std::ssize(request.indices); ++image, pixels += bytes) {
      Random random = random_.fork(first_ + image);
      labels[image] = static_cast<int32_t>(random.below(info_.classes));
      for (int64_t done = 0; done < bytes; done += 8) {
        const uint64_t bits = random.next();
        std::memcpy(pixels + done, &bits, std::min<int64_t>(8, bytes - done));
      }
    }
  }

 private:
  ImageInfo info_;
  Random random_;
  int64_t first_;
  int64_t count_;
};

Dataset open_safetensors_batch(const std::string& path, const DataOptions& options) {
  const Safetensors file = read_safetensors(path);
  for (const char* name : {"images", "labels"}) {
    if (!file.tensors.contains(name)) throw InputError("{}: has no tensor '{}'", path, name);
  }
  const std::vector<int64_t>& dims = file.tensors.at("images").dims;
  const std::vector<float> planes = file.tensors.at("images").floats(path + ": 'images'");
  const std::vector<int64_t> labels = file.tensors.at("labels").integers(path + ": 'labels'");
  if (dims.size() != 4 || dims[1] > kMaxChannels || planes.empty()) {
    throw InputError("{}: 'images' is {}, not N x C x H x W with 1 to {} channels", path,
                     show_dims(dims), kMaxChannels);
  }
  if (std::ssize(labels) != dims[0]) {
    throw InputError("{}: has {} images but {} labels", path, dims[0], labels.size());
  }
  const ImageInfo info{
      {dims[2], dims[3], dims[1]}, options.asked_classes.value_or(options.classes), true};
  const size_t area = dims[2] * dims[3];
  const size_t channels = dims[1];
  std::string pixels(planes.size() * sizeof(float), '\0');
  for (size_t i = 0; i < planes.size(); ++i) {
    const size_t plane = i / area;
    const size_t place = (((plane / channels * area) + (i % area)) * channels) + (plane % channels);
    std::memcpy(&pixels[place * sizeof(float)], &planes[i], sizeof(float));
  }
  const auto split = std::make_shared<MemorySplit>(
      std::move(pixels), checked_labels(path, std::span(labels), info.classes));
  return {.name = "safetensors",
          .info = info,
          .is_shuffled = false,
          .digest = split->digest(),
          .train = split};
}

const char* advice_for(const fs::path& folder) {
  std::error_code error;
  if (fs::exists(folder / "cifar-10-binary.tar.gz", error)) return "unpack cifar-10-binary.tar.gz";
  if (fs::exists(folder / "cifar-10-batches-py", error) ||
      fs::exists(folder / "data_batch_1", error)) {
    return "this is CIFAR-10's Python version; `trainbench data fetch cifar10` gets the binary one";
  }
  return "expected class folders of photos, or files such as train-images-idx3-ubyte or "
         "data_batch_1.bin";
}

Dataset recognise(const fs::path& path, const DataOptions& options) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return open_safetensors_batch(path, options);
  if (const fs::directory_iterator probe(path, error); error) {
    throw InputError("{}: cannot read: {}", path.string(), error.message());
  }
  if (std::optional<Dataset> dataset = open_idx_folder(path, options)) return *dataset;
  if (std::optional<Dataset> dataset = open_cifar_folder(path, options)) return *dataset;
  if (const auto tree = photos::find_tree(path, options.threads)) {
    return photos::open_tree(*tree, options);
  }
  throw InputError("{}: no data set here; {}", path.string(), advice_for(path));
}

}  // namespace

std::vector<DataField> ImageInfo::fields() const {
  return {{"pixels",
           {size.height, size.width, size.channels},
           size.elements() * (has_float_pixels ? 4 : 1)},
          {"labels", {}, sizeof(int32_t)}};
}

std::vector<DataField> Dataset::fields() const {
  return std::visit([](const auto& each) { return each.fields(); }, info);
}

Dataset synthetic_dataset(const DataOptions& options, int64_t first, int64_t count) {
  ImageInfo info{options.image, options.asked_classes.value_or(options.classes)};
  if (options.asked_size) info.size.height = info.size.width = *options.asked_size;
  const auto split = std::make_shared<SyntheticSplit>(info, options.seed, first, count);
  return {.name = "synthetic",
          .info = info,
          .is_shuffled = false,
          .is_synthetic = true,
          .train = split};
}

Dataset open_dataset(const fs::path& path, const DataOptions& options) {
  Dataset dataset = recognise(path, options);
  const ImageSize& size = std::get<ImageInfo>(dataset.info).size;
  if (std::max(size.height, size.width) > kMaxImageSide) {
    throw InputError("{}: images of {}x{} are past the limit of {} pixels a side", path.string(),
                     size.height, size.width, kMaxImageSide);
  }
  if (options.asked_size && (size.height != *options.asked_size || size.width != size.height)) {
    throw InputError("--image-size is {}, but the images in {} are {}x{} and are not resized",
                     *options.asked_size, path.string(), size.height, size.width);
  }
  return dataset;
}

}  // namespace trainbench
