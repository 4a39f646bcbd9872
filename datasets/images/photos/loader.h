// A split of photos that threads decode, a batch ahead of the step.
#pragma once

#include "datasets/dataset.h"
#include "datasets/images/photos/index.h"

namespace trainbench::photos {

// Gives side x side x RGB. A photo's pixels depend on the seed, the epoch and its index alone,
// and each is read and decoded anew every time.
std::shared_ptr<Split> make_loader(std::shared_ptr<const Index> index, int side,
                                   const DataOptions& options);

}  // namespace trainbench::photos
