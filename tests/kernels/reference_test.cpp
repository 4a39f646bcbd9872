#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <set>

#include "base/random.h"
#include "kernels/cases/check.h"
#include "kernels/cpu/backend.h"
#include "kernels/reference/numbers.h"

namespace trainbench::reference {
namespace {

uint16_t bits_of(double value, DataType type) {
  uint16_t bits = 0;
  std::memcpy(&bits, encode({&value, 1}, type).data(), sizeof(bits));
  return bits;
}

TEST(Numbers, RoundToTheNearest16BitValue) {
  EXPECT_EQ(bits_of(1, DataType::kF16), 0x3C00);
  EXPECT_EQ(bits_of(1 + 0x1p-11, DataType::kF16), 0x3C00);
  EXPECT_EQ(bits_of(1 + 0x3p-11, DataType::kF16), 0x3C02);
  EXPECT_EQ(bits_of(-0x1p-24, DataType::kF16), 0x8001);
  EXPECT_EQ(bits_of(65520, DataType::kF16), 0x7C00);
  EXPECT_EQ(bits_of(-2, DataType::kBf16), 0xC000);
  for (const DataType type : {DataType::kF16, DataType::kBf16}) {
    for (int pattern = 0; pattern < 65536; ++pattern) {
      const auto bits = static_cast<uint16_t>(pattern);
      const double value = decode(std::as_bytes(std::span(&bits, 1)), type).front();
      ASSERT_TRUE(std::isnan(value) || bits_of(value, type) == bits) << pattern;
    }
  }
}

TEST(Cases, CoverEveryOp) {
  std::set<size_t> kinds = {Op(JoinSideStream{}).index()};
  for (const OpCase& each : odd_cases(DataType::kF16, {.pad_images = true}, Fusion::kFull)) {
    kinds.insert(each.op.index());
  }
  EXPECT_EQ(kinds.size(), std::variant_size_v<Op>);
}

// Holds memory, and runs nothing.
class IdleBackend final : public Backend {
 public:
  [[nodiscard]] DeviceInfo info() const override { return {}; }
  [[nodiscard]] int64_t free_bytes() const override { return 0; }
  [[nodiscard]] int64_t peak_bytes() const override { return 0; }
  Buffer allocate(int64_t bytes) override { return cpu_->allocate(bytes); }
  void write(void* to, std::span<const std::byte> from) override { cpu_->write(to, from); }
  void read(std::span<std::byte> to, const void* from) override { cpu_->read(to, from); }
  void stage(void*, int64_t, const std::function<void(std::byte*)>&) override {}
  std::vector<Launch> bind(const Binding&, Tuning) override {
    return {[] {}};
  }
  void mark(Phase) override {}
  PhaseSeconds take_phase_seconds() override { return {}; }
  void stamp(Lane, const char*) override {}
  std::vector<double> take_stamps() override { return {}; }

 private:
  std::unique_ptr<Backend> cpu_ = make_cpu_backend({});
};

// One step's gradients in float64, in PyTorch's order.
Numbers gradients_of(const Network& network, const LayoutOptions& padding,
                     const Schedule& schedule) {
  const ParameterLayout layout(network, padding);
  const Weights weights = initial_weights(layout, 1);
  const Program program = compile(network, layout, {.batch = 2, .schedule = schedule});
  Memory memory{.controls = {.loss_weight = 1}, .state = {.loss_scale = 1}};
  // Tensors in the flat buffers overlap, so each is copied in and out around its op.
  std::map<Region, Numbers> flat = {
      {Region::kWeights, {weights.trained.begin(), weights.trained.end()}},
      {Region::kStatistics, {weights.statistics.begin(), weights.statistics.end()}},
      {Region::kGradients, Numbers(weights.trained.size())}};
  const auto place_of = [&](TensorId id) -> double* {
    const Tensor& tensor = program.tensors[id];
    const auto found = flat.find(tensor.region);
    return found == flat.end() ? nullptr : &found->second[tensor.offset_bytes / sizeof(float)];
  };
  Random random(1);
  for (int64_t i = 0; i < program.tensors[program.inputs.at("pixels")].shape.elements(); ++i)
    memory.tensors[program.inputs.at("pixels")].push_back(random.uniform(-1, 1));
  memory.tensors[program.inputs.at("labels")] = {3, 1};
  for (const Op& op : std::span(program.ops).first(program.update_begin)) {
    const Accesses all = accesses(op);
    for (const TensorId id : all.writes)
      memory.tensors[id].resize(program.tensors[id].shape.elements());
    for (const TensorId id : all.reads) {
      if (const double* place = place_of(id))
        memory.tensors[id].assign(place, place + program.tensors[id].shape.elements());
    }
    run(program, op, memory);
    for (const TensorId id : all.writes) {
      if (double* place = place_of(id)) std::ranges::copy(memory.tensors[id], place);
    }
  }
  const std::vector<float> stored(flat[Region::kGradients].begin(), flat[Region::kGradients].end());
  Numbers gradients;
  for (const Parameter& parameter : layout.parameters()) {
    if (parameter.is_trained())
      std::ranges::copy(parameter.load(stored), std::back_inserter(gradients));
  }
  return gradients;
}

// With no rounding to hide in, unlike the 16-bit steps that fused forms need on a device.
TEST(Fusion, ChangesNoGradientWhateverFallsBack) {
  const Network network = odd_residual_network();
  const Numbers unfused = gradients_of(network, {}, {Fusion::kUnfused});
  ASSERT_GT(std::ranges::max(unfused), 0.1);
  const LayoutOptions cuda{.pad_images = true};
  const Program full =
      compile(network, ParameterLayout(network, cuda), {.schedule = {Fusion::kFull}});
  for (uint64_t share = 0; share < 6; ++share) {
    Schedule schedule{Fusion::kFull, share % 2 == 1};
    Random random(share);
    for (const FusedForm& form : full.fused_forms) {
      if (random.below(10) < share) schedule.fallbacks[form.name] = "by chance";
    }
    EXPECT_THAT(gradients_of(network, cuda, schedule),
                testing::Pointwise(testing::DoubleNear(1e-6), unfused))
        << share;
  }
}

TEST(Check, FailsOnAnOutputThatWasNeverWritten) {
  IdleBackend backend;
  for (const OpCase& each : odd_cases(DataType::kF16, {}, Fusion::kUnfused)) {
    if (!std::holds_alternative<Conv>(each.op)) continue;
    EXPECT_THAT(check(backend, each, Precision::kFp16), testing::HasSubstr("is nan"));
    return;
  }
  FAIL() << "no convolution among the cases";
}

}  // namespace
}  // namespace trainbench::reference
