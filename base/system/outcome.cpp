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
std::mutex outcomes_mutex;
std::set<fs::path> foreign_files;
std::map<fs::path, int64_t> outcome_counts;

// One spelling for each file or folder, with links followed.
fs::path real_path(const fs::path& path) {
  std::error_code ignored;
  const fs::path real = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  return real.has_filename() ? real : real.parent_path();
}

}  // namespace

void mark_foreign(const fs::path& path) {
  const std::scoped_lock lock(outcomes_mutex);
  foreign_files.insert(real_path(path));
}

void write_outcome(const fs::path& path, std::string_view contents, Outcome outcome) {
  const std::scoped_lock lock(outcomes_mutex);
  const fs::path real = real_path(path);
  std::error_code ignored;
  const bool replaces_foreign = foreign_files.contains(real) && fs::exists(real, ignored);
  if (replaces_foreign) {
    if (outcome == Outcome::kFailure) return;
    print_diagnostic("note", fmt::format("{} held something else, which is kept as {}",
                                         path.string(), set_aside(real).string()));
  }
  foreign_files.erase(real);
  // A link to the file that was set aside now leads nowhere.
  write_file(replaces_foreign ? real : path, contents);
  ++outcome_counts[real];
  ++outcome_counts[real.parent_path()];
}

int64_t outcomes_written(const fs::path& destination) {
  const std::scoped_lock lock(outcomes_mutex);
  return outcome_counts[real_path(destination)];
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
