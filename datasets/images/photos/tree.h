// Recognises an ImageNet-style tree: train/CLASS and val/CLASS, or class folders at the top.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "datasets/dataset.h"
#include "datasets/images/photos/index.h"

namespace trainbench::photos {

struct Tree {
  std::vector<std::string> classes;  // In the order of their labels.
  std::shared_ptr<const Index> train;
  std::shared_ptr<const Index> evaluation;  // Either may be null; neither is empty.
  Strays strays;
  std::vector<std::string> warnings;
};

// Nothing if there are no photos. Throws InputError, with an explanation, for a wrong layout.
std::optional<Tree> find_tree(const std::filesystem::path& folder, int threads);

// The tree as a data set. Throws InputError.
Dataset open_tree(const Tree& tree, const DataOptions& options);

// A split of side x side x RGB images. A photo's pixels depend on the seed, the epoch and its index
// alone, and each is read and decoded anew every time.
std::shared_ptr<Split> make_loader(std::shared_ptr<const Index> index, int side,
                                   const DataOptions& options);

}  // namespace trainbench::photos
