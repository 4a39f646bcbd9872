// A tree of photos as a data set.
#pragma once

#include "datasets/dataset.h"
#include "datasets/images/photos/tree.h"

namespace trainbench::photos {

// Throws InputError.
Dataset open_tree(const Tree& tree, const DataOptions& options);

// A split of side x side x RGB images. A photo's pixels depend on the seed, the epoch and its index
// alone, and each is read and decoded anew every time.
std::shared_ptr<Split> make_loader(std::shared_ptr<const Index> index, int side,
                                   const DataOptions& options);

}  // namespace trainbench::photos
