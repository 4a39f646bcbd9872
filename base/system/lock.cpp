#include "base/system/lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <system_error>

#include "base/clock.h"
#include "base/error.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const fs::path& path, const char* verb, int error) {
  throw InputError("{}: cannot {}: {}", path.string(), verb,
                   std::generic_category().message(error));
}

}  // namespace

FileLock::FileLock(const fs::path& path, double seconds)
    : descriptor_(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  // Another user's file can be locked through a reading descriptor, except over NFS.
  const int error = errno;
  if (descriptor_ < 0) descriptor_ = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) fail(path, "write", error);
  const double deadline = now_seconds() + seconds;
  while (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0) {
    if (const int cause = errno; cause != EWOULDBLOCK && cause != EINTR) {
      ::close(descriptor_);
      fail(path, "lock", cause);
    }
    if (now_seconds() >= deadline) return;
    ::usleep(20000);
  }
  is_held_ = true;
}

FileLock::~FileLock() { ::close(descriptor_); }

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail(folder, "create the folder", error.value());
}

}  // namespace trainbench
