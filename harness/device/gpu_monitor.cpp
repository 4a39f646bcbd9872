#include "harness/device/gpu_monitor.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <condition_variable>

#include "base/system/host.h"

namespace trainbench {
namespace {

constexpr std::chrono::milliseconds kSampleInterval{500};
// NVML comes with the driver, and some toolkits lack its header, so its values are stated here.
constexpr int kSuccess = 0;
constexpr int kNotSupported = 3;
constexpr int kInsufficientSize = 7;
constexpr int kFunctionNotFound = 13;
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
  return function == nullptr ? kFunctionNotFound
                             : reinterpret_cast<int (*)(Args...)>(function)(args...);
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

// Drivers before 535 have only the older name, which is deprecated since CUDA 13.
int read_clock_reasons(void* device, uint64_t* reasons) {
  const int status = call("nvmlDeviceGetCurrentClocksEventReasons", device, reasons);
  if (status == kSuccess) return status;
  const int older = call("nvmlDeviceGetCurrentClocksThrottleReasons", device, reasons);
  return older == kSuccess || status == kFunctionNotFound ? older : status;
}

std::string status_text(int status) {
  void* function = ::dlsym(nvml(), "nvmlErrorString");
  return function == nullptr ? fmt::format("status {}", status)
                             : reinterpret_cast<const char* (*)(int)>(function)(status);
}

}  // namespace

std::optional<Library> driver_library() {
  std::array<char, 80> version{};
  if (call("nvmlSystemGetDriverVersion", version.data(), unsigned{version.size()}) != kSuccess) {
    return std::nullopt;
  }
  return Library{"driver", version.data(), loaded_library_path("libcuda.so")};
}

// CUDA lists the fastest GPU first and NVML goes by bus, so they agree only if all are alike.
std::string visible_gpu_uuid(int local_rank) {
  const auto text_of_gpu = [](const char* function, unsigned index) {
    std::array<char, 96> text{};
    if (const auto gpu = query<void*>("nvmlDeviceGetHandleByIndex_v2", index))
      call(function, *gpu, text.data(), unsigned{text.size()});
    return std::string(text.data());
  };
  const unsigned count = query<unsigned>("nvmlDeviceGetCount_v2").value_or(0);
  if (count == 0) return "";
  const Strings visible = split(environment("CUDA_VISIBLE_DEVICES"), ',');
  std::string chosen = visible[local_rank % visible.size()];
  if (chosen.empty()) chosen = std::to_string(local_rank % count);
  std::string uuid;
  for (unsigned index = 0; index < count; ++index) {
    std::string own = text_of_gpu("nvmlDeviceGetUUID", index);
    if (own.starts_with(chosen)) return own;
    if (chosen == std::to_string(index)) uuid = own;
    if (text_of_gpu("nvmlDeviceGetName", index) != text_of_gpu("nvmlDeviceGetName", 0)) return "";
  }
  return uuid;
}

GpuMonitor::GpuMonitor(std::string uuid, int sharers) : uuid_(std::move(uuid)), sharers_(sharers) {
  if (uuid_.empty()) return;
  device_ = query<void*>("nvmlDeviceGetHandleByUUID", uuid_.c_str()).value_or(nullptr);
  if (device_ == nullptr) return;
  thread_ = std::jthread([this](const std::stop_token& stop) {
    std::condition_variable_any wake;
    std::unique_lock lock(mutex_);
    while (!wake.wait_for(lock, stop, kSampleInterval, [&] { return stop.stop_requested(); })) {
      if (is_open_) sample();
    }
  });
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
  const std::optional<uint64_t> now = energy(device_);
  if (millijoules_ && now && opening_millijoules_ && *now >= *opening_millijoules_) {
    *millijoules_ += static_cast<double>(*now - *opening_millijoules_);
  } else {
    millijoules_.reset();  // Some of the windows' energy would pass for all of it.
  }
  sample();  // A short window gets at least this one.
}

void GpuMonitor::sample() {
  const auto add = [](Mean& mean, std::optional<unsigned> value) {
    if (value) mean = {mean.sum + *value, mean.count + 1};
  };
  add(clock_mhz_, query<unsigned>("nvmlDeviceGetClockInfo", device_, kSmClock));
  add(power_milliwatts_, query<unsigned>("nvmlDeviceGetPowerUsage", device_));
  uint64_t reasons = 0;
  if (const int status = read_clock_reasons(device_, &reasons); status != kSuccess) {
    unseen_["throttling"] = status_text(status);
  } else {
    thermal_samples_ += (reasons & kThermalSlowdown) != 0 ? 1 : 0;
    slowdown_samples_ += (reasons & kHardwareSlowdown) != 0 ? 1 : 0;
  }
  // Only the count is asked for: in a container, the process ids are not this namespace's.
  unsigned count = 0;
  const int status =
      call("nvmlDeviceGetComputeRunningProcesses_v3", device_, &count, static_cast<void*>(nullptr));
  if (status == kInsufficientSize) {
    most_processes_ = std::max(most_processes_, count);
  } else {
    unseen_["other processes"] =
        status == kSuccess ? "it does not even list this one" : status_text(status);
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
  if (millijoules_ > 0.0) result.energy_joules = *millijoules_ / 1000;
  const auto error = [&](const char* code, const std::string& text) {
    result.problems.push_back({code, Severity::kError, uuid_ + " " + text});
  };
  // One sample is not enough: the flags also show for a moment whenever the clock changes.
  if (thermal_samples_ > 1) error("gpu_thermal", "was slowed by heat; check the node's cooling");
  if (slowdown_samples_ > 1)
    error("gpu_slowdown", "was slowed by its hardware; check the node's power supply");
  uint64_t ecc_errors = 0;
  if (const int status = call("nvmlDeviceGetTotalEccErrors", device_, kUncorrectedErrors,
                              kSinceDriverLoaded, &ecc_errors);
      status != kSuccess && status != kNotSupported) {  // A GPU without ECC has no errors to count.
    unseen_["memory errors"] = status_text(status);
  } else if (ecc_errors > 0) {
    error("gpu_ecc",
          fmt::format("has {} uncorrected memory errors; reset or replace it", ecc_errors));
  }
  if (most_processes_ > sharers_) {
    error("gpu_busy", fmt::format("ran {} other process(es); find them with nvidia-smi",
                                  most_processes_ - sharers_));
  }
  Strings unseen;
  for (const auto& [what, why] : unseen_) unseen.push_back(fmt::format("{} ({})", what, why));
  if (!unseen.empty()) {
    result.problems.push_back({"gpu_unmonitored", Severity::kWarning,
                               fmt::format("NVML could not check {} for {}", uuid_, join(unseen))});
  }
  return result;
}

}  // namespace trainbench
