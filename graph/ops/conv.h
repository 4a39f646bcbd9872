// Convolutions and their gradients, with what cuDNN can fuse into them.
#pragma once

#include <optional>

#include "graph/ops/activation.h"

namespace trainbench {

// With a prologue, x is read as relu(x * scale + shift). sum and square_sum are y's, by channel.
// With a shortcut too, it is read as relu(x * scale + shift + shortcut), which is also stored.
struct Conv {
  static constexpr std::string_view kName = "conv";
  ConvShape shape;
  TensorId x, w, y;
  Affine prologue;
  TensorId sum = kNone;
  TensorId square_sum = kNone;
  Term shortcut;
  TensorId activation = kNone;

  [[nodiscard]] Accesses accesses() const {
    return {{x, w, prologue.scale, prologue.shift, shortcut.x, shortcut.affine.scale,
             shortcut.affine.shift},
            {y, sum, square_sum, activation}};
  }
};

// The work of an ActivationBackward that follows relu(sum of norms + shortcut), done as dx is
// produced.
struct ReluNormEpilogue {
  std::vector<Norm> norms;  // One, or two and no shortcut.
  TensorId shortcut = kNone;
  TensorId addend = kNone;  // The gradient from the activation's other reader.
};

struct ConvDataGradient {
  static constexpr std::string_view kName = "conv_data_gradient";
  ConvShape shape;
  TensorId dy, w, dx;
  std::optional<ReluNormEpilogue> epilogue;

  [[nodiscard]] Accesses accesses() const {
    Accesses all{{dy, w}, {dx}};
    if (!epilogue) return all;
    for (const Norm& norm : epilogue->norms) {
      all.add(norm.summing());
      all.reads.push_back(norm.beta);
    }
    all.add({{epilogue->shortcut, epilogue->addend}});
    return all;
  }
};

struct ConvWeightGradient {
  static constexpr std::string_view kName = "conv_weight_gradient";
  ConvShape shape;
  TensorId x, dy, dw;
  Affine prologue;
  bool on_side_stream = false;  // May run beside later ops, until the next JoinSideStream.

  [[nodiscard]] Accesses accesses() const {
    return {{x, dy, prologue.scale, prologue.shift}, {dw}};
  }
};

// Waits for the side stream. Naming its operands here keeps their memory from being reused.
struct JoinSideStream {
  static constexpr std::string_view kName = "join_side_stream";
  std::vector<TensorId> operands;

  [[nodiscard]] Accesses accesses() const { return {operands}; }
};

}  // namespace trainbench
