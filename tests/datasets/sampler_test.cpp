#include "datasets/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

namespace trainbench {
namespace {

// An epoch as the ranks see it between them, step by step.
std::vector<int64_t> epoch_of(int ranks, int64_t batch, int64_t size, int64_t epoch) {
  std::vector<Sampler> samplers;
  samplers.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    samplers.emplace_back(Sharding{batch, rank, ranks}, size, size, 5);
  std::vector<int64_t> seen;
  for (int64_t step = 0; step < samplers.front().steps(); ++step) {
    const size_t before = seen.size();
    for (Sampler& sampler : samplers) {
      EXPECT_LE(sampler.count(step), batch);
      std::ranges::copy(sampler.indices(epoch, step), std::back_inserter(seen));
    }
    EXPECT_EQ(seen.size() - before, samplers.front().global_count(step));
  }
  return seen;
}

TEST(Sampler, RanksShareOneOrderAndSeeEachImageOnce) {
  for (const int64_t size : {1, 7, 24, 25, 101}) {
    std::vector<int64_t> order = epoch_of(1, 12, size, 0);
    for (const int ranks : {2, 3, 12}) EXPECT_EQ(epoch_of(ranks, 12 / ranks, size, 0), order);
    std::vector<int64_t> all(size);
    std::iota(all.begin(), all.end(), 0);
    std::ranges::sort(order);
    EXPECT_EQ(order, all);
  }
}

TEST(Sampler, EachEpochHasItsOwnOrder) { EXPECT_NE(epoch_of(2, 4, 50, 0), epoch_of(2, 4, 50, 1)); }

}  // namespace
}  // namespace trainbench
