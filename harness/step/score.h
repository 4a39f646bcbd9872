// How well the model did on some images.
#pragma once

#include <optional>

#include "distributed/world.h"
#include "graph/step_state.h"

namespace trainbench {

struct Score {
  double loss_sum = 0;
  double correct = 0;
  double correct_top5 = 0;
  double images = 0;
  double unread = 0;               // Bad images that were skipped, beside those.
  std::optional<int> faulty_rank;  // The only one whose loss was not finite, if there is just one.

  static Score of(const StepState& state, int64_t own_images, int64_t unread = 0);
  Score& operator+=(const Score& other);
  // All ranks call it together.
  [[nodiscard]] Score over_ranks(const World& world) const;

  [[nodiscard]] double loss() const { return loss_sum / images; }
  [[nodiscard]] double accuracy() const { return correct / images; }
  [[nodiscard]] double top5_accuracy() const { return correct_top5 / images; }
};

}  // namespace trainbench
