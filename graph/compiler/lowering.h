// The state that the forward, backward and update passes of one compilation share.
#pragma once

#include <vector>

#include "graph/compiler/compile.h"

namespace trainbench {

// What the forward pass leaves for a value.
struct Lowered {
  TensorId tensor = kNone;
  Affine prologue;       // If set, the value is never stored: it is relu(prologue(tensor)).
  TensorId sum = kNone;  // By channel, if the convolution that made the value emitted them.
  TensorId square_sum = kNone;
  TensorId route = kNone;             // An activation's mask or argmax.
  std::optional<Activate> recompute;  // Makes the value again, lacking only its outputs.
  std::optional<Activate> deferred;   // The value's first reader does this, and stores the result.
  Norm norm;                          // For a batch-norm layer.
  const Stage* stage = nullptr;
};

struct Lowering {
  const Network& network;
  const ParameterLayout& layout;
  CompileOptions options;
  std::vector<Stage> stages;
  std::vector<Lowered> values;
  Program program;

  [[nodiscard]] bool is_16bit() const { return options.type != DataType::kF32; }
  [[nodiscard]] Shape shape(Value value) const;
  [[nodiscard]] ConvShape conv_shape(Value conv) const;
  [[nodiscard]] bool is_norm(Value layer) const;
  [[nodiscard]] bool has_one_reader(Value value) const;
  // Whether the layer suits cuDNN's fused engines, and the schedule allows it this form.
  [[nodiscard]] bool may_fuse(Value layer, Form form) const;
  // Whether the stage is relu(norm(x)) and only a convolution reads it.
  [[nodiscard]] bool only_feeds_conv(const Stage& stage) const;
  // Whether it is a strided 1x1 convolution, and the second of its input's two readers.
  [[nodiscard]] bool is_strided_shortcut(Value layer) const;
  // Whether a convolution that reads the activation first could take its gradient.
  [[nodiscard]] bool suits_epilogue(const Stage& stage) const;
  // Whether its first reader applies this activation as it loads.
  [[nodiscard]] bool is_prologue(const Stage& stage) const;
  // Whether its first reader's data gradient also takes this activation's gradient.
  [[nodiscard]] bool has_fused_gradient(const Stage& stage) const;

  TensorId activation(const Shape& shape);
  TensorId mask(const Shape& shape);
  TensorId by_channel(Value value, DataType type = DataType::kF32);
  TensorId range(Region region, int64_t begin, int64_t end);
  // In the type that ops use: matrices follow the activations, and vectors stay in fp32.
  TensorId parameter(Value layer, Role role);
  TensorId gradient(Value layer, Role role);
  // For the op that is emitted next.
  void note_fused(Value conv, Form form);
  void emit(const Op& op) { program.ops.push_back(op); }
};

// Returns the gradient of the logits when training.
TensorId lower_forward(Lowering& lowering);
void lower_backward(Lowering& lowering, TensorId d_logits);
// Makes the next bucket's gradients ready to be summed over ranks.
void lower_bucket(Lowering& lowering);

}  // namespace trainbench
