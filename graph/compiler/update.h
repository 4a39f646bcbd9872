// The ops between a step's gradients and its new weights.
#pragma once

#include "graph/compiler/lowering.h"

namespace trainbench {

// Makes the next bucket's gradients ready for their allreduce.
void lower_bucket(Lowering& l);
// In place of a backward pass, for a rank with no examples.
void lower_zero_gradients(Lowering& l);
void lower_update(Lowering& l);

}  // namespace trainbench
