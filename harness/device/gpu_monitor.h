// Watches a GPU through NVML while the timed window is open.
#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "harness/measure/loop.h"

namespace trainbench {

// Nothing if NVML cannot be loaded.
std::optional<Library> driver_library();
// The GPU that a rank takes, for a framework that does not say. Empty if that is not certain.
std::string visible_gpu_uuid(int local_rank);

struct GpuReadings {
  std::optional<double> clock_mhz;
  std::optional<double> power_watts;
  std::optional<double> energy_joules;
  std::vector<Problem> problems;
};

class GpuMonitor final : public LoopListener {
 public:
  // `sharers` is how many of the GPU's processes are this job's. An empty `uuid` watches nothing.
  GpuMonitor(std::string uuid, int sharers);

  void open_window();
  void close_window();
  void window_opens(const LoopState& /*loop*/) override { open_window(); }
  void window_closes(const LoopState& /*loop*/) override { close_window(); }
  [[nodiscard]] GpuReadings readings();

 private:
  struct Mean {
    double sum = 0;
    int count = 0;
  };
  void sample();

  std::string uuid_;
  unsigned sharers_;
  void* device_ = nullptr;
  std::mutex mutex_;
  bool is_open_ = false;
  Mean clock_mhz_;
  Mean power_milliwatts_;
  std::optional<uint64_t> opening_millijoules_;
  std::optional<double> millijoules_ = 0;
  int thermal_samples_ = 0;
  int slowdown_samples_ = 0;
  unsigned most_processes_ = 0;
  std::map<std::string, std::string> unseen_;  // Each check that could not be made, and why.
  std::jthread thread_;                        // Last, so that it stops first.
};

}  // namespace trainbench
