// A tree of photos as a data set.
#pragma once

#include "datasets/dataset.h"
#include "datasets/images/photos/tree.h"

namespace trainbench::photos {

// Throws InputError.
Dataset open_tree(const Tree& tree, const DataOptions& options);

}  // namespace trainbench::photos
