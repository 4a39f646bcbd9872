#include "kernels/cpu/backend.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/clock.h"
#include "base/host.h"
#include "kernels/cpu/conv.h"
#include "kernels/cpu/direct_kernels.h"
#include "kernels/cpu/ops.h"
#include "kernels/cpu/row_kernels.h"

namespace trainbench {
namespace {

// Work runs as it is queued, so there is nothing to wait for, capture or fork.
class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const CpuOptions& options) : conv_(options.conv), workers_(options.threads) {}

  [[nodiscard]] DeviceInfo info() const override {
    return {.name = cpu_name(), .libraries = {cpu::onednn_library()}};
  }
  [[nodiscard]] int64_t free_bytes() const override { return available_memory_bytes(); }
  [[nodiscard]] int64_t peak_bytes() const override { return peak_resident_bytes(); }
  double peak_flops() override {
    const auto spin = cpu::direct_kernels().spin;
    std::vector<double> operations(workers_.threads());
    double best = 0;
    for (int round = 0; round < 10; ++round) {
      const double start = now_seconds();
      workers_.for_tasks(workers_.threads(),
                         [&](int64_t task, int) { operations[task] = spin(5000000); });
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
      launches.push_back(cpu::bind_op(binding, op, conv_, workers_));
    }
    return launches;
  }
  Launch capture(Launch step) override { return step; }
  void synchronize() override {}
  void pace() override {}
  void* fork_communication() override { return nullptr; }
  void join_communication() override {}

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
  cpu::Workers workers_;
  double last_mark_ = now_seconds();
  PhaseSeconds phase_seconds_{};
  std::vector<double> stamps_;
};

}  // namespace

CpuConv default_cpu_conv() {
  const std::string_view instruction_set = cpu::row_kernels().instruction_set;
  return instruction_set == "AVX2" ? CpuConv::kDirect : CpuConv::kOneDnn;
}

std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options) {
  return std::make_unique<CpuBackend>(options);
}

}  // namespace trainbench
