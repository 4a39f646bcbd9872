#include "base/system/host.h"

#include "base/system/files.h"
#include "tests/support/scratch.h"

namespace trainbench {
namespace {

void plant(const ScratchFolder& root, const std::string& path, const std::string& text) {
  std::filesystem::create_directories((root / path).parent_path());
  write_file(root / path, text);
}

TEST(Host, TakesTheTightestLimitAboveAVersion2Group) {
  const ScratchFolder root;
  plant(root, "proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n");
  plant(root, "proc/self/cgroup", "0::/pod/container\n");
  plant(root, "sys/fs/cgroup/pod/container/cpu.max", "max 100000\n");
  plant(root, "sys/fs/cgroup/pod/container/memory.max", "max\n");
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  EXPECT_EQ(available_memory_bytes(root.path()), 8192000);
  plant(root, "sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  plant(root, "sys/fs/cgroup/pod/memory.max", "5000\n");
  plant(root, "sys/fs/cgroup/pod/memory.stat", "anon 1000\nfile 3000\n");
  EXPECT_EQ(cpu_quota(root.path()), 2.5);
  EXPECT_EQ(available_memory_bytes(root.path()), 4000);
}

TEST(Host, ReadsVersion1Groups) {
  const ScratchFolder root;
  plant(root, "proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/a\n3:memory:/docker/a\n");
  plant(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000\n");
  plant(root, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  plant(root, "sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
  EXPECT_EQ(cpu_quota(root.path()), 1.5);
  EXPECT_EQ(available_memory_bytes(root.path()), 7000);
}

TEST(Host, AddsUpTheTimesOfItsThreadsGroupsAndCpus) {
  const ScratchFolder root;
  EXPECT_FALSE(cpu_times({0}, root.path()).has_waits);
  plant(root, "proc/self/task/7/schedstat", "0 0 0\n");
  EXPECT_FALSE(cpu_times({0}, root.path()).has_waits);
  plant(root, "proc/self/task/8/schedstat", "9000000000 1500000000 12\n");
  plant(root, "proc/self/task/9/schedstat", "8000000000 500000000 3\n");
  plant(root, "proc/stat",
        "cpu  1 9000 9000 9000 9000 9000 9000 9000 0 0\n"
        "cpu0 7000 0 0 0 0 0 0 7000 0 0\n"
        "cpu1 100 200 300 5000 5000 7 7 50 100 0\n"
        "cpu10 400 0 0 5000 0 0 0 25 0 0\n"
        "intr 1 1 1 1 1 1 1 1 1 1\n");
  plant(root, "proc/self/cgroup", "0::/pod\n");
  plant(root, "sys/fs/cgroup/pod/cpu.stat", "nr_throttled 9\nthrottled_usec 250000\n");
  const CpuTimes times = cpu_times({1, 10}, root.path());
  EXPECT_TRUE(times.has_waits);
  EXPECT_EQ(times.waited, 2);
  EXPECT_EQ(times.busy, 10);
  EXPECT_EQ(times.stolen, 0.75);
  EXPECT_EQ(times.throttled, 0.25);
  plant(root, "proc/self/cgroup", "4:cpu,cpuacct:/\n");
  plant(root, "sys/fs/cgroup/cpu/cpu.stat", "nr_throttled 9\nthrottled_time 500000000\n");
  EXPECT_EQ(cpu_times({1}, root.path()).throttled, 0.5);
}

}  // namespace
}  // namespace trainbench
