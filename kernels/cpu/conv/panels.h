// A convolution's weights, rearranged as the panels of a matrix product.
#pragma once

#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/conv/product.h"

namespace trainbench::cpu {

// For the forward pass or the data gradient. A column is a channel of the destination, and a step
// is one word of one tap's source channels.
class Panels {
 public:
  explicit Panels(const ConvCall& call);

  [[nodiscard]] int64_t count() const { return divide_up(columns_, width_); }
  [[nodiscard]] int64_t width() const { return width_; }
  [[nodiscard]] int64_t steps() const { return steps_; }
  [[nodiscard]] Range columns(int64_t panel) const {
    return {panel * width_, std::min((panel + 1) * width_, columns_)};
  }
  // Writes some of a panel's steps, as rows of width() words.
  void pack(int64_t panel, Range steps, Word* to) const;
  // Adds the weights that pack() would read.
  void look_at(int64_t panel, Range steps, Lookahead& ahead) const;

 private:
  // Calls visit(first number, second number or the same) for each step of the data gradient.
  template <typename Visit>
  void for_each_step(int64_t panel, Range steps, Visit visit) const;

  ConvCall call_;
  ProductKernels kernels_;
  int64_t columns_;
  int64_t width_;
  int64_t steps_;
};

// Holds what a convolution derives from its weights: in the shared scratch at every step, or, where
// the weights are fixed, in memory of its own until they are next written.
class DerivedWeights {
 public:
  // The rest of the scratch, `other_bytes` of it, is the convolution's to use.
  DerivedWeights(const ConvCall& call, Workers& workers, int64_t bytes, int64_t other_bytes);

  [[nodiscard]] Word* data() const;
  // Whether the caller has to fill data() now.
  [[nodiscard]] bool take_turn_to_fill() const;

 private:
  Workers& workers_;
  int64_t offset_bytes_;
  std::shared_ptr<PackedWeights> kept_;
};

}  // namespace trainbench::cpu
