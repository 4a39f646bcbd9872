// A stand-in for NVML that reports what NVML_REASONS, NVML_ECC and NVML_PROCESSES say.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

uint64_t number(const char* variable, uint64_t absent) {
  const char* text = std::getenv(variable);
  return text == nullptr ? absent : std::strtoull(text, nullptr, 0);
}

template <typename T>
int give(T* result, uint64_t value) {
  *result = static_cast<T>(value);
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvmlInit_v2() { return 0; }
int nvmlSystemGetDriverVersion(char* text, unsigned size) {
  return std::snprintf(text, size, "580.1.2") < 0 ? 1 : 0;
}
int nvmlDeviceGetHandleByUUID(const char* uuid, const void** device) {
  *device = "a device";
  return std::string_view(uuid).starts_with("GPU-00000000-0000-0000-0000-") ? 0 : 6;
}
int nvmlDeviceGetClockInfo(void* /*device*/, int clock, unsigned* mhz) {
  return give(mhz, clock == 1 ? 1500 : 0);
}
int nvmlDeviceGetPowerUsage(void* /*device*/, unsigned* milliwatts) {
  return give(milliwatts, 300000);
}
int nvmlDeviceGetTotalEnergyConsumption(void* /*device*/, uint64_t* millijoules) {
  static uint64_t total = 0;
  return give(millijoules, total += 8000);
}
int nvmlDeviceGetCurrentClocksThrottleReasons(void* /*device*/, uint64_t* reasons) {
  return give(reasons, number("NVML_REASONS", 0));
}
int nvmlDeviceGetTotalEccErrors(void* /*device*/, int kind, int /*since*/, uint64_t* count) {
  return give(count, kind == 1 ? number("NVML_ECC", 0) : 99);
}
int nvmlDeviceGetComputeRunningProcesses_v3(void* /*device*/, unsigned* count, void* /*list*/) {
  give(count, number("NVML_PROCESSES", 1));
  return 7;
}
}
// NOLINTEND(readability-identifier-naming)
