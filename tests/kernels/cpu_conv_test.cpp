// The CPU's own convolutions, at shapes that no model has, and with bounds on their rounding.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>

#include "base/random.h"
#include "kernels/cases/check.h"
#include "kernels/cpu/backend.h"
#include "kernels/cpu/conv/conv.h"
#include "kernels/reference/numbers.h"
#include "tests/support/instruction_sets.h"

namespace trainbench {
namespace {

using cpu::ConvPass;
using reference::OpCase;

constexpr std::array kPasses = {ConvPass::kForward, ConvPass::kDataGradient,
                                ConvPass::kWeightGradient};

OpCase conv_case(ConvPass pass, const ConvShape& shape, DataType type) {
  Program program;
  program.controls = program.add({{.c = sizeof(StepControls)}, DataType::kU8});
  program.state = program.add({{.c = sizeof(StepState)}, DataType::kU8});
  const TensorId x = program.add({shape.input, type});
  const TensorId w = program.add({shape.weights(), type});
  const TensorId y = program.add({shape.output(), type});
  Op op = Conv{shape, x, w, y};
  if (pass == ConvPass::kDataGradient) op = ConvDataGradient{shape, y, w, x};
  if (pass == ConvPass::kWeightGradient) op = ConvWeightGradient{shape, x, y, w};
  const Shape& in = shape.input;
  return {
      fmt::format("{} {}x{}x{}x{} to {}, window {}, stride {}, pad {}", name(op), in.n, in.h, in.w,
                  in.c, shape.outputs, shape.window.size, shape.window.stride, shape.window.pad),
      std::make_shared<const Program>(program), op};
}

struct Results {
  reference::Numbers actual;
  reference::Numbers expected;
  double typical = 0;  // The root mean square of `expected`.
};

Results run(const CpuOptions& options, const OpCase& op_case) {
  const std::unique_ptr<Backend> backend = make_cpu_backend(options);
  reference::Memory memory = reference::make_inputs(op_case);
  const reference::LoadedCase loaded(*backend, op_case, memory);
  loaded.run();
  reference::run(*op_case.program, op_case.op, memory);
  const TensorId output = accesses(op_case.op).writes.front();
  Results results{loaded.read_back().tensors.at(output), memory.tensors.at(output)};
  for (const double value : results.expected) results.typical += value * value;
  results.typical = std::sqrt(results.typical / static_cast<double>(results.expected.size()));
  return results;
}

// As a share of a typical result, beyond `relative` of each result's own size. NaN if any is.
double worst_error(const Results& results, double relative = 0) {
  double worst = 0;
  for (size_t i = 0; i < results.expected.size() && !std::isnan(worst); ++i) {
    const double expected = results.expected[i];
    worst =
        std::max(std::abs(results.actual[i] - expected) - (relative * std::abs(expected)), worst);
  }
  return worst / results.typical;
}

ConvShape random_shape(Random& random, bool is_winograds) {
  const auto pick = [&](int low, int high) {
    return low + static_cast<int>(random.below(high - low + 1));
  };
  if (is_winograds) {
    return {{pick(3, 4), pick(13, 18), pick(13, 18), 16 * pick(1, 3)},
            16 * pick(1, 5),
            {3, 1, pick(0, 2)}};
  }
  const int size = pick(0, 1) == 0 ? 1 : pick(2, 5);
  const bool is_wide = pick(0, 2) == 0;
  const int side = is_wide ? 2 : 14;
  return {{pick(1, 7), size + pick(0, side), size + pick(0, side), 8 * pick(1, is_wide ? 70 : 4)},
          8 * pick(1, is_wide && size < 3 ? 70 : 5),
          {size, pick(1, 3), pick(0, size / 2)}};
}

using CpuConvs = EveryInstructionSet;

TEST_P(CpuConvs, MatchTheReferenceAtRandomShapes) {
  Random random(GetParam());
  for (int round = 0; round < 24; ++round) {
    const ConvShape shape = random_shape(random, round % 4 == 0);
    const int threads = 1 + static_cast<int>(random.below(9));
    for (const ConvPass pass : kPasses) {
      const OpCase op_case = conv_case(pass, shape, DataType::kF32);
      ASSERT_TRUE(round % 4 != 0 || cpu::suits_winograd({pass, shape, DataType::kF32}))
          << op_case.name;
      EXPECT_LT(worst_error(run({threads, CpuConv::kWinograd}, op_case)), 2e-5) << op_case.name;
    }
  }
}

// Products of bf16 numbers are exact in fp32, so a result may be off by one rounding and no more.
// Truncating it, or keeping a partial sum in bf16, would be further off.
TEST_P(CpuConvs, RoundBf16ResultsOnce) {
  Random random(GetParam());
  for (int round = 0; round < 16; ++round) {
    // The first has a first layer's channels, and enough pixels for threads to share them out.
    const ConvShape shape =
        round == 0 ? ConvShape{{5, 47, 45, 4}, 24, {7, 2, 3}} : random_shape(random, false);
    for (const ConvPass pass : kPasses) {
      const OpCase op_case = conv_case(pass, shape, DataType::kBf16);
      EXPECT_LT(worst_error(run({3, CpuConv::kDirect, DataType::kBf16}, op_case), 0x1p-8), 1e-5)
          << op_case.name;
    }
  }
}

TEST_P(CpuConvs, CastWeightsToTheNearestBf16) {
  Program program;
  program.controls = program.add({{.c = sizeof(StepControls)}, DataType::kU8});
  program.state = program.add({{.c = sizeof(StepState)}, DataType::kU8});
  const Convert op{program.add({{.c = 64}}), program.add({{.c = 64}, DataType::kBf16})};
  const auto edges = [&](reference::Memory& memory) {
    const reference::Numbers values = {1 + 0x1p-8,     1 + 0x3p-8, -1 - 0x1.01p-8,
                                       0x1.FFFFFEp127, -HUGE_VAL,  std::nan("")};
    std::ranges::copy(values, memory.tensors.at(op.x).begin());
  };
  const auto [actual, expected, typical] =
      run({.type = DataType::kBf16}, {"", std::make_shared<const Program>(program), op, edges});
  EXPECT_EQ(reference::Numbers(actual.begin(), actual.begin() + 5),
            (reference::Numbers{1, 1 + 0x1p-6, -1 - 0x1p-7, HUGE_VAL, -HUGE_VAL}));
  EXPECT_TRUE(std::isnan(actual[5]));
  EXPECT_EQ(reference::encode(std::span(actual).subspan(6), DataType::kBf16),
            reference::encode(std::span(expected).subspan(6), DataType::kBf16));
}

INSTANTIATE_TEST_SUITE_P(, CpuConvs, every_instruction_set(), instruction_set_name);

// The bound that docs/running.md states, at each width that the models have.
TEST(Winograd, StaysWithinItsErrorBound) {
  for (const ConvShape& shape : {ConvShape{{2, 26, 26, 32}, 64, {3}},
                                 {{1, 56, 56, 64}, 64, {3, 1, 1}},
                                 {{1, 28, 28, 128}, 128, {3, 1, 1}},
                                 {{3, 14, 14, 256}, 80, {3, 1, 1}},
                                 {{2, 16, 16, 512}, 80, {3, 1, 1}}}) {
    for (const ConvPass pass : kPasses) {
      OpCase op_case = conv_case(pass, shape, DataType::kF32);
      // Behind a ReLU the inputs have a mean, which Winograd's sums have to cancel.
      op_case.adjust = [&](reference::Memory& memory) {
        if (pass == ConvPass::kDataGradient) return;
        for (double& x : memory.tensors.at(accesses(op_case.op).reads.front()))
          x = std::max(x, 0.0);
      };
      ASSERT_TRUE(cpu::suits_winograd({pass, shape, DataType::kF32})) << op_case.name;
      const double error = worst_error(run({2, CpuConv::kWinograd}, op_case));
      RecordProperty(op_case.name, fmt::format("{:.1e}", error));
      EXPECT_LT(error, 2e-5) << op_case.name;
    }
  }
}

TEST(Winograd, IsLeftOutOfTheDirectPath) {
  const OpCase op_case = conv_case(ConvPass::kForward, {{2, 26, 26, 32}, 64, {3}}, DataType::kF32);
  EXPECT_LT(2 * worst_error(run({1, CpuConv::kDirect}, op_case)),
            worst_error(run({1, CpuConv::kWinograd}, op_case)));
}

}  // namespace
}  // namespace trainbench
