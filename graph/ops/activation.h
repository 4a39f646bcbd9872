// Norm or bias, residual add, ReLU and max pool in one pass, and their gradients.
#pragma once

#include "graph/ops/batch_norm.h"

namespace trainbench {

// An argmax entry for a window whose maximum the ReLU zeroed: no input gets its gradient.
constexpr uint8_t kNoArgmax = 255;

struct Term {
  TensorId x = kNone;
  Affine affine;
};

// The gradient that reaches an activation, described instead of stored: dy + dy2, then routed
// back through a max pool (argmax) or a ReLU (mask).
struct Upstream {
  Shape shape;  // Of the result, so before any pool.
  TensorId dy = kNone;
  TensorId dy2 = kNone;
  int dy2_stride = 1;  // dy2 holds only every stride-th row and column; the rest are zero.
  TensorId mask = kNone;
  TensorId argmax = kNone;
  Window pool;
};

// y = relu(first + second). The mask has a bit an element, set where y > 0. y may be first.x.
struct Activate {
  static constexpr std::string_view kName = "activate";
  Term first, second;
  bool relu;
  TensorId y;
  TensorId mask = kNone;

  [[nodiscard]] Accesses accesses() const {
    return {{first.x, first.affine.scale, first.affine.shift, second.x, second.affine.scale,
             second.affine.shift},
            {y, mask}};
  }
};

// y = max_pool(relu(term)). argmax has a byte an output: the first maximum's place in its window.
struct ActivatePool {
  static constexpr std::string_view kName = "activate_pool";
  Term term;
  bool relu;
  Window window;
  TensorId y;
  TensorId argmax = kNone;

  [[nodiscard]] Accesses accesses() const {
    return {{term.x, term.affine.scale, term.affine.shift}, {y, argmax}};
  }
};

// One pass over the upstream gradient: stores it in g (which may be dy), and sums it into the
// gradients of a bias or of batch norms, along with the norms' dx coefficients.
struct ActivationBackward {
  static constexpr std::string_view kName = "gather_gradient";
  Upstream upstream;
  TensorId g = kNone;
  TensorId d_bias = kNone;
  std::vector<Norm> norms;  // At most two.

  [[nodiscard]] Accesses accesses() const {
    Accesses all{{upstream.dy, upstream.dy2, upstream.mask, upstream.argmax}, {g, d_bias}};
    for (const Norm& norm : norms) all.add(norm.summing());
    return all;
  }
};

// Writes each norm's dx, which may be its x.
struct NormGradient {
  static constexpr std::string_view kName = "norm_gradient";
  Upstream upstream;
  std::vector<Norm> norms;  // One or two.

  [[nodiscard]] Accesses accesses() const {
    Accesses all{{upstream.dy, upstream.dy2, upstream.mask, upstream.argmax}};
    for (const Norm& norm : norms)
      all.add({{norm.x, norm.dx_of_g, norm.dx_of_x, norm.dx_constant}, {norm.dx}});
    return all;
  }
};

}  // namespace trainbench
