// Binds each op to the kernels or the cuDNN plan that run it.
#pragma once

#include "kernels/cuda/cudnn/convolutions.h"

namespace trainbench::cuda {

Launch bind_op(const Binding& binding, const Op& op, const Queue& queue, Convolutions& convolutions,
               Tuning tuning);

}  // namespace trainbench::cuda
