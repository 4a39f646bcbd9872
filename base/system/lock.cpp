#include "base/system/lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "base/clock.h"

namespace trainbench {
namespace {

int open_to_lock(const std::filesystem::path& path) {
  int file = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  // Another user's file can be locked through a reading descriptor, except over NFS.
  const int error = errno;
  if (file < 0) file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) fail_to("write", path, error);
  return file;
}

}  // namespace

FileLock::FileLock(const std::filesystem::path& path, double seconds) : file_(open_to_lock(path)) {
  const double deadline = now_seconds() + seconds;
  while (::flock(file_.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK && errno != EINTR) fail_to("lock", path, errno);
    if (now_seconds() >= deadline) return;
    ::usleep(20000);
  }
  is_held_ = true;
}

}  // namespace trainbench
