// Binds each op to the CPU kernels that run it.
#pragma once

#include "kernels/cpu/backend.h"
#include "kernels/cpu/workers.h"

namespace trainbench::cpu {

Launch bind_op(const Binding& binding, const Op& op, CpuConv conv, Workers& workers);

}  // namespace trainbench::cpu
