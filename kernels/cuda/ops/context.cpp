#include "kernels/cuda/ops/context.h"

#include <limits>

#include "base/error.h"

namespace trainbench::cuda {

Launch bind_op(const Context& context, const Op& op) {
  // The kernels, like cuDNN's, index within a tensor in 32 bits.
  for (const TensorId id : accesses(op).writes) {
    if (std::holds_alternative<Zero>(op) ||
        context.b.shape(id).elements() <= std::numeric_limits<int32_t>::max())
      continue;
    throw InputError("a tensor of {} elements is past a GPU's limit of 2^31; lower --batch-size",
                     context.b.shape(id).elements());
  }
  return std::visit([&](const auto& each) { return bind(context, each); }, op);
}

}  // namespace trainbench::cuda
