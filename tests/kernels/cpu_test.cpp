#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "kernels/cpu/backend.h"
#include "kernels/reference/check.h"
#include "models/model.h"

namespace trainbench {
namespace {

void expect_all_match(const CpuOptions& options, const std::vector<reference::OpCase>& cases) {
  const std::unique_ptr<Backend> backend = make_cpu_backend(options);
  for (const reference::OpCase& op_case : cases) {
    EXPECT_EQ(reference::check(*backend, op_case, Precision::kFp32), "") << op_case.name;
  }
}

std::vector<reference::OpCase> odd_cases() {
  return reference::odd_cases(DataType::kF32, {}, Fusion::kKernels);
}

TEST(CpuOps, MatchTheReferenceWithEveryInstructionSet) {
  const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  ASSERT_FALSE(targets.empty());
  for (const int64_t target : targets) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    expect_all_match({.threads = 3, .conv = CpuConv::kDirect}, odd_cases());
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(CpuOps, MatchTheReferenceWithOneDnn) {
  expect_all_match({.threads = 1, .conv = CpuConv::kOneDnn}, odd_cases());
}

// The same list that the benchmarks time, on small images, for the blocking of wide layers.
TEST(CpuOps, MatchTheReferenceAtResNet50sWidths) {
  const Network network = resnet50().build({.h = 32, .w = 32, .c = 3}, 10);
  std::vector<reference::OpCase> cases =
      reference::cases_of(compile(network, ParameterLayout(network, {}), {.batch = 3}));
  // The update has no shape to vary, and 24 M weights in float64 take seconds.
  std::erase_if(cases, [](const auto& each) { return std::holds_alternative<Update>(each.op); });
  expect_all_match({.threads = 2, .conv = CpuConv::kDirect}, cases);
}

}  // namespace
}  // namespace trainbench
