#include "base/system/lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "base/clock.h"
#include "base/system/files.h"

namespace trainbench {

FileLock::FileLock(const std::filesystem::path& path, double seconds)
    : descriptor_(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  // Another user's file can be locked through a reading descriptor, except over NFS.
  const int error = errno;
  if (descriptor_ < 0) descriptor_ = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) fail_to("write", path, error);
  const double deadline = now_seconds() + seconds;
  while (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0) {
    if (const int cause = errno; cause != EWOULDBLOCK && cause != EINTR) {
      ::close(descriptor_);
      fail_to("lock", path, cause);
    }
    if (now_seconds() >= deadline) return;
    ::usleep(20000);
  }
  is_held_ = true;
}

FileLock::~FileLock() { ::close(descriptor_); }

}  // namespace trainbench
