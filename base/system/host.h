// What this machine, and the container or job around this process, allow it to use.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace trainbench {

std::string host_name();
std::string cpu_name();
std::string environment(const char* name);  // Empty if unset.
std::map<std::string, std::string> environment_variables();
// From "NAME=VALUE". A name that is there already keeps its value.
void add_assignment(const std::string& entry, std::map<std::string, std::string>& variables);
// Where this user's cached files go; empty if there is no such folder.
std::filesystem::path cache_home();

// The CPUs in this process's affinity mask.
std::vector<int> permitted_cpus();
std::string cpu_affinity();  // The same as the kernel lists them: "0-3,8".
int online_cpu_count();
// Hyper-threads of one core count once: they share its arithmetic units.
int physical_core_count(const std::vector<int>& cpus);

// The tightest limits of this process's control group and those above it, version 1 or 2.
// `root` stands for `/`, so that tests can supply a tree.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");
int64_t available_memory_bytes(const std::filesystem::path& root = "/");

// Counters in seconds, of which only differences have a meaning.
struct CpuTimes {
  double wall = 0;
  double used = 0;         // By this process.
  double waited = 0;       // By its threads, on a run queue.
  double throttled = 0;    // Its control group, and those above it.
  double busy = 0;         // The CPUs asked about, with anyone's work.
  double stolen = 0;       // From those CPUs, by a hypervisor.
  bool has_waits = false;  // Not every kernel or sandbox counts them.
};

// Of this process, together with `helper` if that is not 0.
CpuTimes cpu_times(const std::vector<int>& cpus, const std::filesystem::path& root = "/",
                   int helper = 0);

int64_t peak_resident_bytes(int process = 0);  // 0 is this one.

}  // namespace trainbench
