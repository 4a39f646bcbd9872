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

}  // namespace
}  // namespace trainbench
