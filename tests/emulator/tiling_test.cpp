// How grids cover tensors at the sizes of real GPUs, which the op cases are too small to reach.
#include "tests/emulator/kernel.h"
// The line above must come first.
#include <gmock/gmock.h>

#include <numeric>
#include <queue>

#include "kernels/cuda/device/sums.cuh"

namespace trainbench::cuda {
namespace {

constexpr Occupancy kOccupancy = {3, 2};
constexpr Queue kH100 = {.multiprocessors = 132};

// Calls visit(block, pixel) for what thread `thread` of each block does, as the blocks start.
void visit_blocks(const Tiling& tiling, unsigned thread,
                  const std::function<void(int, int)>& visit) {
  gridDim = tiling.grid;
  threadIdx = {thread, 0, 0};
  for (unsigned block = 0; block < gridDim.x * gridDim.y * gridDim.z; ++block) {
    blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y};
    if (!tiling.is_active()) continue;
    tiling.for_each_pixel<kOccupancy.batch>([](int pixel) { return pixel; },
                                            [&](int pixel, int requested) {
                                              EXPECT_EQ(pixel, requested);
                                              visit(static_cast<int>(block), pixel);
                                            });
  }
}

TEST(Tiling, CoversEachGroupOnceAndStartsAtTheChosenEnd) {
  for (const Walk walk : {Walk::kForward, Walk::kReverse}) {
    for (const Shape& shape : {Shape{1, 1, 1, 8}, {7, 53, 59, 24}, {3, 17, 19, 520}}) {
      const Tiling tiling({.multiprocessors = 5, .walk = walk}, shape, kOccupancy);
      std::vector<int> visits(shape.elements() / kChannelGroup);
      for (unsigned thread = 0; thread < kThreads; ++thread)
        visit_blocks(tiling, thread, [&](int, int pixel) { ++visits.at(tiling.at(pixel)); });
      EXPECT_EQ(std::ranges::count(visits, 1), std::ssize(visits));
      std::vector<int> order;
      visit_blocks(tiling, 0, [&](int, int pixel) { order.push_back(pixel); });
      EXPECT_EQ(order.front(), walk == Walk::kForward ? 0 : shape.pixels() - 1);
    }
  }
}

// When the last block ends, in pixels a thread, if each takes the first place to come free.
int makespan(const Tiling& tiling, int multiprocessors) {
  std::map<int, int> lengths;
  visit_blocks(tiling, 0, [&](int block, int) { ++lengths[block]; });
  std::priority_queue ends(std::greater<>{}, std::vector<int>(multiprocessors * kOccupancy.blocks));
  int last = 0;
  for (const auto& [block, length] : lengths) {
    last = std::max(last, ends.top() + length);
    ends.push(ends.top() + length);
    ends.pop();
  }
  return last;
}

TEST(Tiling, MultiprocessorsHeldByNcclCostNoWholeSecondWave) {
  for (const Shape& shape : {Shape{256, 56, 56, 64}, {256, 28, 28, 512}, {256, 7, 7, 2048}}) {
    const Tiling tiling(kH100, shape, kOccupancy);
    for (const int held : {1, 16})
      EXPECT_LE(makespan(tiling, 132 - held), 1.27 * makespan(tiling, 132)) << shape.c;
  }
}

TEST(Tiling, PartialSumsFitTheirBuffer) {
  for (const int multiprocessors : {2, 132, 500}) {
    for (const int64_t channels : {int64_t{8}, int64_t{136}, int64_t{300000}, kMaxSummedChannels}) {
      const Queue queue{.multiprocessors = multiprocessors};
      const Shape largest{.n = INT32_MAX / channels, .c = channels};
      const PartialSums partial(queue, Tiling(queue, largest, {kMostBlocksPerProcessor, 1}));
      EXPECT_LE(kMostSums * channels * partial.slices, partial_sum_floats(multiprocessors));
    }
  }
}

TEST(PartialSums, TotalsTheSlicesOfEveryWave) {
  const Tiling tiling(kH100, {256, 112, 112, 16}, kOccupancy);
  PartialSums partial(kH100, tiling);
  ASSERT_GT(partial.slices, 3000);
  std::vector<float> values(2 * partial.slices * 16);
  std::vector<double> expected(2 * 16);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(i % 101);
    expected[(2 * i / values.size() * 16) + (i % 16)] += values[i];
  }
  partial.values = values.data();
  std::vector<double> actual(expected.size());
  emulator::run_grid(partial.finishing_grid(), kThreads, kFinishingSharedFloats * sizeof(float),
                     [&] {
                       for (const int sum : {0, 1}) {
                         const double total = partial.total(sum);
                         if (PartialSums::has_total())
                           actual[(sum * 16) + PartialSums::channel()] = total;
                       }
                     });
  EXPECT_EQ(actual, expected);
}

TEST(Divisor, IsExactOverTheWholeRange) {
  for (const int divisor : {1, 2, 3, 7, 56, 112, 113, 4096, 65535, (1 << 28) - 1, INT32_MAX}) {
    const int last_multiple = INT32_MAX / divisor * divisor;
    for (const int dividend :
         {0, 1, divisor - 1, divisor, last_multiple - 1, last_multiple, INT32_MAX})
      EXPECT_EQ(Divisor(divisor).quotient(dividend), dividend / divisor) << dividend;
  }
}

}  // namespace
}  // namespace trainbench::cuda
