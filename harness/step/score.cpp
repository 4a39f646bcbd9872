#include "harness/step/score.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace trainbench {

Score Score::of(const StepState& state, int64_t own_images, int64_t unread) {
  return {state.loss_sum, static_cast<double>(state.correct),
          static_cast<double>(state.correct_top5), static_cast<double>(own_images - unread),
          static_cast<double>(unread)};
}

Score& Score::operator+=(const Score& other) {
  loss_sum += other.loss_sum;
  correct += other.correct;
  correct_top5 += other.correct_top5;
  images += other.images;
  unread += other.unread;
  if (!faulty_rank) faulty_rank = other.faulty_rank;
  return *this;
}

Score Score::over_ranks(const World& world) const {
  std::array sums = {loss_sum, correct, correct_top5, images, unread};
  world.sum(sums);
  Score total{sums[0], sums[1], sums[2], sums[3], sums[4]};
  if (std::isfinite(total.loss_sum)) return total;
  const std::vector<double> losses = world.all_gather(loss_sum);
  const auto is_faulty = [](double loss) { return !std::isfinite(loss); };
  if (losses.size() > 1 && std::ranges::count_if(losses, is_faulty) == 1) {
    total.faulty_rank = static_cast<int>(std::ranges::find_if(losses, is_faulty) - losses.begin());
  }
  return total;
}

}  // namespace trainbench
