// Our own kernels over several waves and in both directions, and the choice between those.
#include <gmock/gmock.h>

#include <cmath>

#include "graph/layers/layers.h"
#include "kernels/cases/check.h"
#include "kernels/cuda/walks.h"
#include "tests/support/gpu.h"

namespace trainbench {
namespace {

using cuda::kReverseWalk;
using cuda::walk_key;

// On the emulated GPU's two SMs, these sizes take several waves, the last of them short.
constexpr Shape kImage = {.h = 23, .w = 27, .c = 3};
constexpr int64_t kChannels = 136;

// The pool's gradient has two shares, and with `stride` 2 the second is strided.
Network pooled_network(Window pool, bool has_norm, int stride) {
  Network net;
  const Value input = images(net, kImage, {});
  Value x = has_norm ? batch_norm(net, "bn", conv(net, "conv", input, kChannels, {}, kNoBias))
                     : conv(net, "conv", input, kChannels, {});
  x = max_pool(net, has_norm ? relu(net, x) : x, pool);
  const Value left = conv(net, "left", x, 8, {.size = 3, .stride = stride, .pad = 1}, kNoBias);
  cross_entropy(
      net, dense(net, "fc",
                 global_average_pool(
                     net, add(net, left, conv(net, "right", x, 8, {.stride = stride}, kNoBias))),
                 5));
  return net;
}

Network residual_network() {
  Network net;
  const Value input = images(net, kImage, {});
  const auto conv_norm = [&](const std::string& name, Value x, Window window) {
    return batch_norm(net, "bn_" + name, conv(net, name, x, kChannels, window, kNoBias));
  };
  Value x = relu(net, conv_norm("stem", input, {}));
  x = relu(net, add(net, conv_norm("a", x, {}), x));
  const Value branch = conv_norm("b", x, {.size = 3, .stride = 2, .pad = 1});
  x = relu(net, add(net, branch, conv_norm("c", x, {.stride = 2})));
  cross_entropy(net, dense(net, "fc", dropout(net, global_average_pool(net, x), 0.5F), 1100));
  return net;
}

bool is_pooled(const Op& op) {
  if (const auto* gather = std::get_if<ActivationBackward>(&op))
    return gather->upstream.argmax != kNone;
  if (const auto* norm = std::get_if<NormGradient>(&op)) return norm->upstream.argmax != kNone;
  return std::holds_alternative<ActivatePool>(op);
}

// Among so many elements, rounding would flip some ReLU or maximum. Eighths keep the arithmetic
// exact, and make many ties.
void coarsen(reference::Memory& memory) {
  for (auto& [id, numbers] : memory.tensors) {
    for (double& number : numbers) number = std::round(8 * number) / 8;
  }
}

class GpuWalks : public GpuPrecisionTest {
 protected:
  void expect_right_both_ways(const Network& network, bool training, bool pools_only) {
    const Precision precision = GetParam();
    const CompileOptions options{.batch = 3, .training = training, .type = storage_type(precision)};
    const Program program =
        compile(network, ParameterLayout(network, {.pad_images = true}), options);
    int checked = 0;
    for (reference::OpCase op_case : reference::cases_of(program)) {
      if (cost(program, op_case.op).flops > 0 || (pools_only && !is_pooled(op_case.op))) continue;
      if (name(op_case.op).starts_with(Activate::kName)) op_case.adjust = coarsen;
      backend_->choices().engines.clear();
      EXPECT_EQ(reference::check(*backend_, op_case, precision), "") << op_case.name;
      backend_->choices().engines[walk_key(program, op_case.op)] = kReverseWalk;
      EXPECT_EQ(reference::check(*backend_, op_case, precision), "") << op_case.name << " reversed";
      ++checked;
    }
    EXPECT_GT(checked, 0);
  }

  void SetUp() override {
    GpuPrecisionTest::SetUp();
    if (!IsSkipped()) backend_ = open(GetParam());
  }

  std::unique_ptr<Backend> backend_;
};

TEST_P(GpuWalks, PoolsOfEveryFormMatchTheReference) {
  // The two that are specialised both ways, two that are so only going forward, and one that is
  // not.
  for (const Window& pool : {Window{3, 2, 1},
                             {3, 2, 0, true},
                             {2, 2, 0, true},
                             {2, 2, 0},
                             {3, 2, 0},
                             {3, 1, 1},
                             {4, 3, 1}}) {
    SCOPED_TRACE(fmt::format("size {}, stride {}, pad {}", pool.size, pool.stride, pool.pad));
    expect_right_both_ways(pooled_network(pool, true, 1), true, true);
    expect_right_both_ways(pooled_network(pool, false, 1), true, true);
    expect_right_both_ways(pooled_network(pool, false, 1), false, true);
  }
  expect_right_both_ways(pooled_network({3, 2, 1}, true, 2), true, true);
}

TEST_P(GpuWalks, AResidualNetworksOpsMatchTheReference) {
  expect_right_both_ways(residual_network(), true, false);
}

INSTANTIATE_TEST_SUITE_P(, GpuWalks, testing::Values(Precision::kFp32, Precision::kFp16),
                         precision_name);

// A chain of passes, each of which reads what the last one wrote.
class GpuWalkTuner : public GpuTest {
 protected:
  void SetUp() override {
    if (!is_emulated()) GTEST_SKIP() << "only the emulator's L2 is sure to reward a reversal";
    const Tensor tensor{{1, 8, 8, 8}};
    TensorId x = program_.add(tensor);
    for (int i = 0; i < 5; ++i)
      x = std::get<Activate>(
              program_.ops.emplace_back(Activate{{x}, {}, true, program_.add(tensor)}))
              .y;
  }

  // Binds the chain, and returns how long it takes.
  double seconds(Backend& backend, Tuning tuning) {
    Binding binding{program_};
    std::vector<Buffer> buffers;
    for (const Tensor& tensor : program_.tensors)
      binding.addresses.push_back(buffers.emplace_back(backend.allocate(tensor.bytes())).get());
    const std::vector<Launch> launches = backend.bind(binding, tuning);
    launches.front()();
    backend.stamp(Lane::kCompute, "chain");
    for (const Launch& launch : std::span(launches).subspan(1)) launch();
    backend.stamp(Lane::kCompute, nullptr);
    return backend.take_stamps().back();
  }

  Program program_;
};

TEST_F(GpuWalkTuner, EachPassStartsWhereItsProducerEnded) {
  const std::unique_ptr<Backend> tuned = open(Precision::kFp32, "l2_bytes=1000");
  const double untuned = seconds(*tuned, Tuning::kOff);
  EXPECT_THAT(tuned->choices().engines, testing::IsEmpty());
  const double warm = seconds(*tuned, Tuning::kOn);
  EXPECT_NEAR(warm, untuned / 2, untuned / 100);
  EXPECT_THAT(tuned->choices().engines,
              testing::ElementsAre(
                  testing::Pair("walk activate 8x8x8 after activate 8x8x8", kReverseWalk)));

  const std::unique_ptr<Backend> other_rank = open(Precision::kFp32, "l2_bytes=1000");
  other_rank->choices() = tuned->choices();
  EXPECT_NEAR(seconds(*other_rank, Tuning::kOff), warm, warm / 100);
}

TEST_F(GpuWalkTuner, NothingIsReversedForNoGain) {
  for (const char* emulation : {"l2_bytes=100000", "l2_bytes=1000,l2_miss_ticks=0"}) {
    const std::unique_ptr<Backend> backend = open(Precision::kFp32, emulation);
    seconds(*backend, Tuning::kOn);
    EXPECT_THAT(backend->choices().engines, testing::IsEmpty()) << emulation;
  }
}

}  // namespace
}  // namespace trainbench
