#include "base/system/host.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <limits>
#include <set>
#include <sstream>

#include "base/clock.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;

// What follows `key` and its separator on the first line that starts with it.
std::string field(const fs::path& path, const std::string& key = {}) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    return line.substr(std::min(line.find_first_not_of(" \t:", key.size()), line.size()));
  }
  return {};
}

// 0 if the file is missing or says "max".
int64_t number(const fs::path& path, const std::string& key = {}) {
  return std::strtoll(field(path, key).c_str(), nullptr, 10);
}

std::vector<fs::path> control_groups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  // Lines read "ID:CONTROLLERS:PATH", with no controllers in version 2.
  for (std::string line; std::getline(file, line);) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string names = line.substr(first + 1, second - first - 1);
    if (!names.empty() && ("," + names + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    folders.push_back(root / "sys/fs/cgroup" / (names.empty() ? "" : controller));
    for (const fs::path& part : fs::path(line.substr(second + 1)).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

fs::path process_folder(int process, const fs::path& root = "/") {
  return root / "proc" / (process == 0 ? "self" : std::to_string(process));
}

void add_process_times(int process, const fs::path& root, CpuTimes& times) {
  clockid_t clock{};
  timespec used{};
  if (::clock_getcpuclockid(process, &clock) == 0) ::clock_gettime(clock, &used);
  times.used += static_cast<double>(used.tv_sec) + (static_cast<double>(used.tv_nsec) / 1e9);
  std::error_code ignored;
  for (const auto& thread :
       fs::directory_iterator(process_folder(process, root) / "task", ignored)) {
    double ran_ns = 0;
    double waited_ns = 0;
    std::ifstream(thread.path() / "schedstat") >> ran_ns >> waited_ns;
    times.waited += waited_ns / 1e9;
    times.has_waits |= ran_ns > 0;
  }
}

utsname system_name() {
  utsname system{};
  ::uname(&system);
  return system;
}

}  // namespace

std::string host_name() { return system_name().nodename; }

std::string cpu_name() {
  std::string name = field("/proc/cpuinfo", "model name");
  if (!name.empty()) return name;
  return fmt::format("{} {}", system_name().machine, field("/proc/cpuinfo", "CPU part"));
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::map<std::string, std::string> environment_variables() {
  std::map<std::string, std::string> variables;
  for (char** each = environ; *each != nullptr; ++each) add_assignment(*each, variables);
  return variables;
}

void add_assignment(const std::string& entry, std::map<std::string, std::string>& variables) {
  const size_t equals = entry.find('=');
  if (equals != std::string::npos)
    variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
}

fs::path cache_home() {
  for (const auto& [name, below] : {std::pair("XDG_CACHE_HOME", ""), std::pair("HOME", ".cache")}) {
    const fs::path folder = environment(name);
    if (folder.is_absolute()) return folder / below;
  }
  return {};
}

std::vector<int> permitted_cpus() {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  const bool known = ::sched_getaffinity(0, sizeof(mask), &mask) == 0;
  std::vector<int> cpus;
  for (int cpu = 0; cpu < (known ? CPU_SETSIZE : online_cpu_count()); ++cpu) {
    if (!known || CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

std::string cpu_affinity() { return field("/proc/self/status", "Cpus_allowed_list"); }

int online_cpu_count() { return static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN)); }

int physical_core_count(const std::vector<int>& cpus) {
  std::set<std::string> cores;
  for (const int cpu : cpus) {
    const std::string siblings =
        field(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    cores.insert(siblings.empty() ? std::to_string(cpu) : siblings);
  }
  return static_cast<int>(cores.size());
}

std::optional<double> cpu_quota(const fs::path& root) {
  std::optional<double> tightest;
  for (const fs::path& group : control_groups(root, "cpu")) {
    double quota = 0;
    double period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
      quota = static_cast<double>(number(group / "cpu.cfs_quota_us"));
      period = static_cast<double>(number(group / "cpu.cfs_period_us"));
    }
    if (quota > 0 && period > 0) tightest = std::min(tightest.value_or(quota), quota / period);
  }
  return tightest;
}

int64_t available_memory_bytes(const fs::path& root) {
  int64_t available = number(root / "proc/meminfo", "MemAvailable") * 1024;
  if (available == 0) available = std::numeric_limits<int64_t>::max();
  for (const fs::path& group : control_groups(root, "memory")) {
    const int64_t limit = number(group / "memory.max") + number(group / "memory.limit_in_bytes");
    // Only anonymous memory is charged: the page cache gives way.
    const int64_t used =
        number(group / "memory.stat", "anon ") + number(group / "memory.stat", "total_rss ");
    if (limit > 0) available = std::min(available, std::max<int64_t>(limit - used, 0));
  }
  return available;
}

CpuTimes cpu_times(const std::vector<int>& cpus, const fs::path& root, int helper) {
  CpuTimes times{.wall = now_seconds()};
  add_process_times(0, root, times);
  if (helper != 0) add_process_times(helper, root, times);
  for (const fs::path& group : control_groups(root, "cpu")) {
    // Version 2 counts microseconds, and version 1 nanoseconds.
    const int64_t throttled_ns = (1000 * number(group / "cpu.stat", "throttled_usec")) +
                                 number(group / "cpu.stat", "throttled_time");
    times.throttled += static_cast<double>(throttled_ns) / 1e9;
  }
  const auto ticks_per_second = static_cast<double>(::sysconf(_SC_CLK_TCK));
  std::ifstream file(root / "proc/stat");
  for (std::string line; std::getline(file, line) && line.starts_with("cpu");) {
    std::istringstream words(line.substr(3));
    int cpu = 0;
    // The line "cpu" holds the sum of the others.
    if (line[3] == ' ' || !(words >> cpu) || !std::ranges::binary_search(cpus, cpu)) continue;
    std::array<double, 8> ticks{};
    for (double& count : ticks) words >> count;
    const auto [user, nice, system, idle, iowait, irq, softirq, steal] = ticks;
    // Interrupts are left out, since the job's own traffic may have caused them.
    times.busy += (user + nice + system) / ticks_per_second;
    times.stolen += steal / ticks_per_second;
  }
  return times;
}

int64_t peak_resident_bytes(int process) {
  return number(process_folder(process) / "status", "VmHWM") * 1024;
}

}  // namespace trainbench
