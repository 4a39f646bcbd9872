#include "kernels/cpu/backend.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/system/host.h"
#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/conv/product.h"
#include "kernels/cpu/ops/context.h"

namespace trainbench {
namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const CpuOptions& options)
      : conv_(options.conv),
        type_(options.type),
        workers_(options.threads, conv_ == CpuConv::kOneDnn ? cpu::ThreadPool::Threads::kOpenMp
                                                            : cpu::ThreadPool::Threads::kOwn) {}

  [[nodiscard]] DeviceInfo info() const override {
    return {.name = cpu_name(), .libraries = {cpu::onednn_library()}};
  }
  [[nodiscard]] BackendTraits traits() const override {
    return {.prefers_recompute = true, .layout = {.pair_image_channels = type_ == DataType::kBf16}};
  }
  [[nodiscard]] int64_t free_bytes() const override { return available_memory_bytes(); }
  [[nodiscard]] int64_t peak_bytes() const override { return peak_resident_bytes(); }
  double peak_flops() override {
    const bool uses_amx =
        conv_ == CpuConv::kOneDnn && type_ == DataType::kBf16 && cpu::onednn_has_amx();
    const auto spin = uses_amx ? cpu::spin_amx : cpu::product_kernels(type_).spin;
    std::vector<double> operations(workers_.threads());
    double best = 0;
    for (int round = 0; round < 10; ++round) {
      const double start = now_seconds();
      workers_.for_tasks(workers_.threads(),
                         [&](int64_t task, int) { operations[task] = spin(2500000); });
      best = std::max(best, operations.front() * workers_.threads() / (now_seconds() - start));
    }
    return best;
  }

  Buffer allocate(int64_t bytes) override { return cpu::allocate_pages(bytes); }
  void write(void* device, std::span<const std::byte> host) override {
    if (!host.empty()) std::memcpy(device, host.data(), host.size());
    workers_.note_write(device, host.size());
  }
  void read(std::span<std::byte> host, const void* device) override {
    if (!host.empty()) std::memcpy(host.data(), device, host.size());
  }
  void stage(void* device, int64_t /*bytes*/,
             const std::function<void(std::byte*)>& fill) override {
    fill(static_cast<std::byte*>(device));
  }

  std::vector<Launch> bind(const Binding& binding, Tuning /*tuning*/) override {
    std::vector<Launch> launches;
    launches.reserve(binding.program.ops.size());
    for (const Op& op : binding.program.ops) {
      cpu::Context context{binding, DataType::kF32, conv_, workers_};
      for (const TensorId id : operands(op)) {
        if (binding.type(id) == DataType::kF16) cpu::refuse(name(op));
        if (binding.type(id) == DataType::kBf16) context.type = DataType::kBf16;
      }
      launches.push_back(
          std::visit([&](const auto& each) { return cpu::bind(context, each); }, op));
    }
    return launches;
  }

  void mark(Phase phase) override {
    const double previous = std::exchange(last_mark_, now_seconds());
    phase_seconds_.at(static_cast<size_t>(phase)) += last_mark_ - previous;
  }
  PhaseSeconds take_phase_seconds() override {
    last_mark_ = now_seconds();
    return std::exchange(phase_seconds_, {});
  }
  void stamp(Lane /*lane*/, const char* /*label*/) override { stamps_.push_back(now_seconds()); }
  std::vector<double> take_stamps() override {
    const double first = stamps_.empty() ? 0 : stamps_.front();
    for (double& stamp : stamps_) stamp -= first;
    return std::exchange(stamps_, {});
  }

 private:
  CpuConv conv_;
  DataType type_;
  cpu::Workers workers_;
  double last_mark_ = now_seconds();
  PhaseSeconds phase_seconds_{};
  std::vector<double> stamps_;
};

}  // namespace

CpuConv choose_cpu_conv(std::string_view asked, DataType type) {
  const bool is_16bit = type != DataType::kF32;
  if (asked.empty()) {
    if (!is_16bit) return CpuConv::kWinograd;
    return cpu::onednn_has_amx() ? CpuConv::kOneDnn : CpuConv::kDirect;
  }
  const auto* const found = std::ranges::find(kCpuConvNames, asked);
  if (found == kCpuConvNames.end()) throw InputError("unknown --cpu-conv '{}'", asked);
  const auto conv = static_cast<CpuConv>(found - kCpuConvNames.begin());
  if (conv == CpuConv::kWinograd && is_16bit) {
    throw InputError("--cpu-conv winograd needs --precision fp32: bf16 has too few digits for it");
  }
  return conv;
}

bool cpu_emulates_bf16() { return !cpu::has_bf16_products(); }

std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options) {
  return std::make_unique<CpuBackend>(options);
}

}  // namespace trainbench
