#include "harness/gpu_monitor.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace trainbench {
namespace {

// NVML comes with the driver, and some toolkits lack its header, so its values are stated here.
constexpr int kSuccess = 0;
constexpr int kInsufficientSize = 7;
constexpr int kSmClock = 1;
constexpr int kUncorrectedErrors = 1;
constexpr int kSinceDriverLoaded = 0;
constexpr uint64_t kHardwareSlowdown = 0x08 | 0x80;  // The general flag, and the power brake.
constexpr uint64_t kThermalSlowdown = 0x20 | 0x40;   // By software, and by hardware.

void* nvml() {
  static void* const library = []() -> void* {
    void* handle = ::dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    void* init = handle == nullptr ? nullptr : ::dlsym(handle, "nvmlInit_v2");
    return init != nullptr && reinterpret_cast<int (*)()>(init)() == kSuccess ? handle : nullptr;
  }();
  return library;
}

template <typename... Args>
int call(const char* name, Args... args) {
  void* function = nvml() == nullptr ? nullptr : ::dlsym(nvml(), name);
  return function == nullptr ? -1 : reinterpret_cast<int (*)(Args...)>(function)(args...);
}

// For a function whose last argument is its result. Nothing if this GPU does not offer it.
template <typename Result, typename... Args>
std::optional<Result> query(const char* name, Args... args) {
  Result result{};
  return call(name, args..., &result) == kSuccess ? std::optional(result) : std::nullopt;
}

std::optional<uint64_t> energy(void* device) {
  return query<uint64_t>("nvmlDeviceGetTotalEnergyConsumption", device);
}

}  // namespace

std::optional<Library> driver_library() {
  std::array<char, 80> version{};
  if (call("nvmlSystemGetDriverVersion", version.data(), unsigned{version.size()}) != kSuccess) {
    return std::nullopt;
  }
  return Library{"driver", version.data(), loaded_library_path("libcuda.so")};
}

GpuMonitor::GpuMonitor(std::string uuid, int sharers) : uuid_(std::move(uuid)), sharers_(sharers) {
  if (uuid_.empty()) return;
  device_ = query<void*>("nvmlDeviceGetHandleByUUID", uuid_.c_str()).value_or(nullptr);
  if (device_ == nullptr) return;
  thread_ = std::thread([this] {
    std::unique_lock lock(mutex_);
    while (!wake_.wait_for(lock, std::chrono::milliseconds(500), [this] { return is_stopping_; })) {
      if (is_open_) sample();
    }
  });
}

GpuMonitor::~GpuMonitor() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void GpuMonitor::open_window() {
  if (device_ == nullptr) return;
  const std::scoped_lock lock(mutex_);
  is_open_ = true;
  opening_millijoules_ = energy(device_);
}

void GpuMonitor::close_window() {
  if (device_ == nullptr) return;
  const std::scoped_lock lock(mutex_);
  is_open_ = false;
  if (const auto now = energy(device_); now && opening_millijoules_) {
    millijoules_ = millijoules_.value_or(0) + static_cast<double>(*now - *opening_millijoules_);
  }
  sample();  // A short window gets at least this one.
}

void GpuMonitor::sample() {
  const auto add = [](Mean& mean, std::optional<unsigned> value) {
    if (value) mean = {mean.sum + *value, mean.count + 1};
  };
  add(clock_mhz_, query<unsigned>("nvmlDeviceGetClockInfo", device_, kSmClock));
  add(power_milliwatts_, query<unsigned>("nvmlDeviceGetPowerUsage", device_));
  const uint64_t reasons =
      query<uint64_t>("nvmlDeviceGetCurrentClocksThrottleReasons", device_).value_or(0);
  thermal_samples_ += (reasons & kThermalSlowdown) != 0 ? 1 : 0;
  slowdown_samples_ += (reasons & kHardwareSlowdown) != 0 ? 1 : 0;
  // Only the count is asked for: in a container, the process ids are not this namespace's.
  unsigned count = 0;
  if (call("nvmlDeviceGetComputeRunningProcesses_v3", device_, &count,
           static_cast<void*>(nullptr)) == kInsufficientSize) {
    most_processes_ = std::max(most_processes_, count);
  }
}

GpuReadings GpuMonitor::readings() {
  if (uuid_.empty()) return {};
  if (device_ == nullptr) {
    return {
        .problems = {{"gpu_unmonitored", Severity::kWarning,
                      "NVML cannot watch this GPU, so throttling would go unseen; in a container, "
                      "add 'utility' to NVIDIA_DRIVER_CAPABILITIES"}}};
  }
  const std::scoped_lock lock(mutex_);
  GpuReadings result;
  if (clock_mhz_.count > 0) result.clock_mhz = clock_mhz_.sum / clock_mhz_.count;
  if (power_milliwatts_.count > 0)
    result.power_watts = power_milliwatts_.sum / power_milliwatts_.count / 1000;
  if (millijoules_) result.energy_joules = *millijoules_ / 1000;
  const auto error = [&](const char* code, const std::string& text) {
    result.problems.push_back({code, Severity::kError, uuid_ + " " + text});
  };
  // One sample is not enough: the flags also show for a moment whenever the clock changes.
  if (thermal_samples_ > 1) error("gpu_thermal", "was slowed by heat; check the node's cooling");
  if (slowdown_samples_ > 1)
    error("gpu_slowdown", "was slowed by its hardware; check the node's power supply");
  const uint64_t ecc_errors = query<uint64_t>("nvmlDeviceGetTotalEccErrors", device_,
                                              kUncorrectedErrors, kSinceDriverLoaded)
                                  .value_or(0);
  if (ecc_errors > 0) {
    error("gpu_ecc",
          fmt::format("has {} uncorrected memory errors; reset or replace it", ecc_errors));
  }
  if (most_processes_ > sharers_) {
    error("gpu_busy", fmt::format("ran {} other process(es); find them with nvidia-smi",
                                  most_processes_ - sharers_));
  }
  return result;
}

}  // namespace trainbench
