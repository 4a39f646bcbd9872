// A tree of photos as a data set.
#include "base/error.h"
#include "base/liveness.h"
#include "datasets/images/decode/decoder.h"
#include "datasets/images/decode/file_reader.h"
#include "datasets/images/photos/tree.h"

namespace trainbench::photos {
namespace {

// Refuses unreadable formats at start-up, not hours into the run. A file's extension can be wrong,
// so its signature decides.
void refuse_other_formats(const Index& index) {
  constexpr int64_t kSignatureBytes = 64;
  FileReader reader;
  for (const int64_t suspect : index.in_other_formats()) {
    liveness().tick();
    try {
      require_known_format(reader.read(index.path(suspect), kSignatureBytes));
    } catch (const InputError& error) {
      throw InputError("{}: {} (see --skip-bad-images)", index.path(suspect), error.what());
    }
  }
}

// Limits differ by data set, so ImageNet is recognised by its class and image counts.
bool is_imagenet(const Tree& tree) {
  return tree.classes.size() == 1000 &&
         (tree.train ? tree.train->size() == 1281167 : tree.evaluation->size() == 50000);
}

}  // namespace

Dataset open_tree(const Tree& tree, const DataOptions& options) {
  const int64_t side = options.asked_size.value_or(options.image.height);
  const int64_t found = std::ssize(tree.classes);
  const ImageInfo info{
      {side, side, 3}, options.asked_classes.value_or(found), false, std::make_shared<Tree>(tree)};
  Dataset dataset{is_imagenet(tree) ? "imagenet" : "photos", info};
  if (info.classes < found) {
    throw InputError("--classes is {}, but {} has {} class folders", info.classes,
                     (tree.train ? tree.train : tree.evaluation)->root(), found);
  }
  const auto open = [&](const std::shared_ptr<const Index>& index) -> std::shared_ptr<Split> {
    if (!index) return nullptr;
    if (!options.skip_bad_images) refuse_other_formats(*index);
    dataset.digest = index->digest(dataset.digest);
    return make_loader(index, static_cast<int>(side), options);
  };
  dataset.train = open(tree.train);
  dataset.evaluation = open(tree.evaluation);
  return dataset;
}

}  // namespace trainbench::photos
