#include <gtest/gtest.h>

#include <set>

#include "kernels/cases/check.h"
#include "kernels/cpu/backend.h"
#include "kernels/cpu/conv/conv.h"
#include "models/catalogue.h"
#include "tests/support/instruction_sets.h"

namespace trainbench {
namespace {

void expect_all_match(const CpuOptions& options, const std::vector<reference::OpCase>& cases) {
  const std::unique_ptr<Backend> backend = make_cpu_backend(options);
  const Precision precision = options.type == DataType::kF32 ? Precision::kFp32 : Precision::kBf16;
  for (const reference::OpCase& op_case : cases) {
    EXPECT_EQ(reference::check(*backend, op_case, precision), "")
        << op_case.name << ", " << name(options.conv) << ", " << name(precision);
  }
}

LayoutOptions layout_for(DataType type) { return {.pair_image_channels = type != DataType::kF32}; }

void expect_odd_cases_match(const CpuOptions& options) {
  expect_all_match(options,
                   reference::odd_cases(options.type, layout_for(options.type), Fusion::kKernels));
}

// The same list that the benchmarks time, on small images, for the blocking of wide layers.
void expect_resnet50_matches(const CpuOptions& options) {
  const Network network = find_model("resnet50").build({{.h = 32, .w = 32, .c = 3}, 10});
  std::vector<reference::OpCase> cases =
      reference::cases_of(compile(network, ParameterLayout(network, layout_for(options.type)),
                                  {.batch = 3, .type = options.type}));
  // These have no shape to vary, and 24 M weights in float64 take seconds.
  std::erase_if(cases, [](const auto& each) {
    return std::holds_alternative<Update>(each.op) || std::holds_alternative<Convert>(each.op);
  });
  expect_all_match(options, cases);
}

using CpuOps = EveryInstructionSet;

TEST_P(CpuOps, MatchTheReference) {
  expect_odd_cases_match({3, CpuConv::kDirect});
  expect_odd_cases_match({2, CpuConv::kWinograd});
}

TEST_P(CpuOps, MatchTheReferenceInBf16) {
  expect_odd_cases_match({3, CpuConv::kDirect, DataType::kBf16});
}

INSTANTIATE_TEST_SUITE_P(, CpuOps, every_instruction_set(), instruction_set_name);

// `doctor` runs these cases, and must not vouch for kernels that they never reach.
TEST(OddCases, ReachWinogradInEveryPass) {
  std::set<std::string_view> passes;
  for (const reference::OpCase& each : reference::odd_cases(DataType::kF32, {}, Fusion::kKernels)) {
    const auto note = [&](const auto* op, cpu::ConvPass pass) {
      if (op && cpu::suits_winograd({pass, op->shape, DataType::kF32})) passes.insert(op->kName);
    };
    note(std::get_if<Conv>(&each.op), cpu::ConvPass::kForward);
    note(std::get_if<ConvDataGradient>(&each.op), cpu::ConvPass::kDataGradient);
    note(std::get_if<ConvWeightGradient>(&each.op), cpu::ConvPass::kWeightGradient);
  }
  EXPECT_EQ(passes.size(), 3U);
}

TEST(OneDnnOps, MatchTheReference) { expect_odd_cases_match({1, CpuConv::kOneDnn}); }

TEST(OneDnnOps, MatchTheReferenceInBf16) {
  if (cpu_emulates_bf16()) GTEST_SKIP() << "this CPU lacks AVX512-BF16";
  expect_odd_cases_match({2, CpuConv::kOneDnn, DataType::kBf16});
  expect_resnet50_matches({2, CpuConv::kOneDnn, DataType::kBf16});
}

TEST(WideCpuOps, MatchTheReference) { expect_resnet50_matches({2, CpuConv::kDirect}); }

TEST(WideCpuOps, MatchTheReferenceInBf16) {
  expect_resnet50_matches({2, CpuConv::kDirect, DataType::kBf16});
}

}  // namespace
}  // namespace trainbench
