// The rate at each step: the recipe's or the user's, warmed up and then decayed.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "harness/plan/run_plan.h"

namespace trainbench {
namespace {

// Five epochs of a small data set can be a handful of steps, which is no warm-up.
constexpr double kFewestWarmUpSteps = 100;

}  // namespace

double Job::learning_rate(int64_t step) const {
  // A recipe's rate means nothing to another optimiser.
  const bool is_recipes =
      !options.learning_rate && compile.optimizer.index() == model.optimizer.index();
  const double peak = is_recipes
                          ? model.learning_rate * model.scale(sharding.global_batch())
                          : options.learning_rate.value_or(traits(compile.optimizer).default_rate);
  const auto epoch_steps = static_cast<double>(steps_per_epoch());
  double warm_up = options.rate_warm_up_epochs.value_or(0) * epoch_steps;
  if (is_recipes && !options.rate_warm_up_epochs && model.warm_up_epochs > 0)
    warm_up = std::max(model.warm_up_epochs * epoch_steps, kFewestWarmUpSteps);
  const auto done = static_cast<double>(step);
  const double rate = done + 1 < warm_up ? peak * (done + 1) / warm_up : peak;

  if (options.rate_schedule == "constant") return rate;
  if (options.rate_schedule == "cosine") {
    // --epochs comes first, so that a run cut short by --steps follows the whole run's curve.
    const double length =
        options.epochs
            ? static_cast<double>(*options.epochs) * epoch_steps
            : static_cast<double>(total_steps().value_or(model.epochs * steps_per_epoch()));
    if (done <= warm_up) return rate;
    return rate *
           (1 + std::cos(std::numbers::pi * std::min(1.0, (done - warm_up) / (length - warm_up)))) /
           2;
  }
  const int64_t epoch = step / steps_per_epoch();
  if (options.rate_drops.empty()) return rate * model.decay(epoch);
  return rate * std::pow(0.1, std::ranges::count_if(options.rate_drops,
                                                    [&](int64_t drop) { return epoch >= drop; }));
}

}  // namespace trainbench
