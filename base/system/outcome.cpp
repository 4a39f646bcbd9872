#include "base/system/outcome.h"

#include <fmt/core.h>

#include <map>
#include <mutex>
#include <set>

#include "base/system/files.h"
#include "base/text/console.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;

// A run's watchdog writes from a thread of its own.
struct Destinations {
  std::mutex mutex;
  std::set<fs::path> foreign;
  std::map<fs::path, int64_t> writes;
};

Destinations& destinations() {
  static Destinations all;
  return all;
}

// One spelling for each file or folder, with links followed.
fs::path real_path(const fs::path& path) {
  std::error_code ignored;
  const fs::path real = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  return real.has_filename() ? real : real.parent_path();
}

}  // namespace

void mark_foreign(const fs::path& path) {
  const std::scoped_lock lock(destinations().mutex);
  destinations().foreign.insert(real_path(path));
}

void write_outcome(const fs::path& path, std::string_view contents, Outcome outcome) {
  auto& [mutex, foreign, writes] = destinations();
  const std::scoped_lock lock(mutex);
  const fs::path real = real_path(path);
  std::error_code ignored;
  const bool replaces_foreign = foreign.contains(real) && fs::exists(real, ignored);
  if (replaces_foreign) {
    if (outcome == Outcome::kFailure) return;
    print_diagnostic("note", fmt::format("{} held something else, which is kept as {}",
                                         path.string(), set_aside(real).string()));
  }
  foreign.erase(real);
  // A link to the file that was set aside now leads nowhere.
  write_file(replaces_foreign ? real : path, contents);
  ++writes[real];
  ++writes[real.parent_path()];
}

int64_t outcomes_written(const fs::path& destination) {
  const std::scoped_lock lock(destinations().mutex);
  return destinations().writes[real_path(destination)];
}

fs::path set_aside(const fs::path& path) {
  const fs::path real = real_path(path);
  fs::path backup = real.string() + ".bak";
  std::error_code error;
  for (int number = 2; fs::exists(fs::symlink_status(backup, error)); ++number)
    backup = fmt::format("{}.{}.bak", real.string(), number);
  fs::rename(real, backup, error);
  if (error) fail_to("write", path, error.value());
  return backup;
}

void withdraw(const fs::path& path) {
  std::error_code error;
  // Removing comes first, since emptying would also empty a hard link in someone's archive.
  fs::remove(real_path(path), error);
  if (error) fs::resize_file(path, 0, error);
  if (error) fail_to("remove the earlier result", path, error.value());
}

}  // namespace trainbench
