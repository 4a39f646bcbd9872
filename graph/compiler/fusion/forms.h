// Decides which forms a convolution takes over from the activations beside it.
#pragma once

#include "graph/compiler/lowering.h"

namespace trainbench {

// What an activation and the convolutions beside it leave for one another.
struct FusionNotes {
  // Of a convolution that emitted them, by channel.
  TensorId sum = kNone;
  TensorId square_sum = kNone;
  // The rest are of an activation.
  Affine prologue;  // If set, the value is never stored: it is relu(prologue(tensor)).
  std::optional<Activate> deferred;   // The value's first reader does this, and stores the result.
  std::optional<Activate> recompute;  // Makes the value again, lacking only its outputs.
  TensorId route = kNone;             // Its mask or argmax.
  std::array<Norm, 2> norms;          // By term.
};

// Whether the layer suits cuDNN's fused engines, and the schedule allows it this form.
bool may_fuse(const Lowering& l, Value layer, Form form);
// For the op that is emitted next.
void note_fused(Lowering& l, Value conv, Form form);
// Whether it is a strided 1x1 convolution, and the second of its input's two readers.
bool is_strided_shortcut(const Lowering& l, Value layer);

// These are false of a value that is no activation's.
// Whether it is relu(norm(x)), and only a convolution reads it.
bool only_feeds_conv(const Lowering& l, Value value);
// Whether its first reader applies it as it loads.
bool is_prologue(const Lowering& l, Value value);
// Whether its first reader's data gradient also takes its gradient.
bool has_fused_gradient(const Lowering& l, Value value);

}  // namespace trainbench
