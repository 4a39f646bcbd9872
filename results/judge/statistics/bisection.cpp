#include "results/judge/statistics/bisection.h"

#include <algorithm>
#include <cmath>

#include "base/statistics.h"

namespace trainbench {
namespace {

// Stricter than a comparison's 2.5%, since the test is looked at again after every pair.
constexpr double kSequentialTail = 0.005;
constexpr size_t kFewestPairsOfEnds = 4;
constexpr size_t kFewestPairs = 2;

class Search {
 public:
  Search(const MeasureBuild& measure, const BisectionOptions& options)
      : measure_(measure), options_(options) {}

  Bisection run(size_t builds) && {
    found_.slow = builds - 1;
    found_.ending = search();
    std::ranges::sort(found_.broken);
    return std::move(found_);
  }

 private:
  Bisection::Ending search() {
    std::optional<MeasuredLoss> ends;
    while (!ends) {
      if (found_.good >= found_.slow) return Bisection::kTooFewRun;
      ends = test(found_.good, found_.slow, kFewestPairsOfEnds, [&] { return options_.margin; });
      if (is_broken(found_.good)) ++found_.good;
      if (is_broken(found_.slow)) --found_.slow;
    }
    if (ends->verdict == Verdict::kPass) return Bisection::kEndsAlike;
    if (ends->verdict != Verdict::kFail) return Bisection::kEndsUnclear;
    while (const std::optional<size_t> build = next_build()) {
      const auto loss = test(ends->earlier, *build, kFewestPairs, [&] { return line(ends->mean); });
      if (is_broken(ends->earlier)) return Bisection::kReferenceBroke;
      if (!loss) continue;
      if (loss->verdict == Verdict::kInconclusive) return Bisection::kUndecided;
      (loss->verdict == Verdict::kFail ? found_.slow : found_.good) = *build;
    }
    if (found_.good == ends->earlier) return Bisection::kFound;
    const auto step = test(found_.good, found_.slow, kFewestPairs, [] { return 0.0; });
    if (!step) return Bisection::kReferenceBroke;
    return step->verdict == Verdict::kFail ? Bisection::kFound : Bisection::kUnconfirmed;
  }

  // Low, so that a small loss is found before a later large one; but not so low that the noise
  // would take many runs to clear it, and at most halfway to the slow end.
  [[nodiscard]] double line(double whole_loss) const {
    constexpr double kDeviations = 1.75;
    constexpr double kLeast = 0.005;
    const double noise = std::sqrt(squares_ / freedom_);
    return std::min(whole_loss / 2, std::max({options_.margin, kDeviations * noise, kLeast}));
  }

  [[nodiscard]] bool is_broken(size_t build) const {
    return std::ranges::find(found_.broken, build) != found_.broken.end();
  }

  // Broken builds come in stretches, so it looks ever further from the middle before it fills in.
  [[nodiscard]] std::optional<size_t> next_build() const {
    const size_t width = found_.slow - found_.good;
    for (size_t parts = 2; parts < 2 * width; parts *= 2) {
      for (size_t part = 1; part < parts; part += 2) {
        const size_t build = found_.good + (width * part / parts);
        if (build != found_.good && !is_broken(build)) return build;
      }
    }
    return std::nullopt;
  }

  // The order swaps each time. The later build starts, since it is the likelier to be broken.
  std::optional<double> measure_pair(const MeasuredLoss& loss) {
    const bool is_swapped = loss.pairs.size() % 2 == 1;
    double difference = 0;
    ++pairs_;
    for (const size_t build :
         {is_swapped ? loss.earlier : loss.later, is_swapped ? loss.later : loss.earlier}) {
      const std::optional<double> score = measure_(build, pairs_);
      if (!score) {
        found_.broken.push_back(build);
        return std::nullopt;
      }
      difference += build == loss.earlier ? *score : -*score;
    }
    return difference;
  }

  // Nothing if either build is broken.
  std::optional<MeasuredLoss> test(size_t earlier, size_t later, size_t fewest,
                                   const std::function<double()>& line) {
    MeasuredLoss loss{earlier, later};
    double own_squares = 0;
    double own_freedom = 0;
    while (loss.verdict == Verdict::kInconclusive &&
           loss.pairs.size() < std::max<size_t>(options_.most_pairs, fewest)) {
      const std::optional<double> pair = measure_pair(loss);
      if (!pair) return std::nullopt;
      loss.pairs.push_back(*pair);
      if (loss.pairs.size() < fewest) continue;
      own_freedom = static_cast<double>(loss.pairs.size() - 1);
      own_squares = variance(loss.pairs) * own_freedom;
      // Earlier decisions tell the noise better than two pairs do, unless this build is noisier.
      const double spread =
          std::max(variance(loss.pairs), (squares_ + own_squares) / (freedom_ + own_freedom));
      loss.mean = mean(loss.pairs);
      loss.reach = t_critical(kSequentialTail, freedom_ + own_freedom) *
                   std::sqrt(spread / (own_freedom + 1));
      if (loss.mean - loss.reach > line() + kRounding) loss.verdict = Verdict::kFail;
      if (loss.mean + loss.reach <= line() + kRounding) loss.verdict = Verdict::kPass;
    }
    // One that stays at the line is still slow if it is surely slower, and probably past the
    // margin.
    if (loss.verdict == Verdict::kInconclusive &&
        loss.mean > std::max(loss.reach, std::min(line(), options_.margin)))
      loss.verdict = Verdict::kFail;
    squares_ += own_squares;
    freedom_ += own_freedom;
    return found_.losses.emplace_back(std::move(loss));
  }

  const MeasureBuild& measure_;
  const BisectionOptions& options_;
  Bisection found_;
  int pairs_ = 0;
  double squares_ = 0;  // These two pool the variance of every finished decision.
  double freedom_ = 0;
};

}  // namespace

Bisection bisect_builds(size_t builds, const MeasureBuild& measure,
                        const BisectionOptions& options) {
  return Search(measure, options).run(builds);
}

}  // namespace trainbench
