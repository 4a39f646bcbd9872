#include "datasets/images/decode/file_reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/system/files.h"

namespace trainbench::photos {
namespace {

[[noreturn]] void fail() {
  throw InputError("cannot read: {}", std::generic_category().message(errno));
}

// Without O_NONBLOCK, opening a FIFO waits for a writer.
FileDescriptor open_to_read(const std::string& path) {
  return FileDescriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

}  // namespace

void read_ahead(const std::string& path) {
  constexpr off_t kBytes = 1 << 20;
  const FileDescriptor file = open_to_read(path);
  if (file.is_open()) ::posix_fadvise(file.get(), 0, kBytes, POSIX_FADV_WILLNEED);
}

std::string_view FileReader::read(const std::string& path, int64_t wanted) {
  constexpr size_t kKeptBytes = size_t{32} << 20;
  const FileDescriptor file = open_to_read(path);
  struct stat status{};
  if (!file.is_open() || ::fstat(file.get(), &status) != 0) fail();
  if (!S_ISREG(status.st_mode)) throw InputError("not a regular file");
  file_bytes_ = status.st_size;
  if (file_bytes_ > kMaxFileBytes) {
    throw InputError("larger than the limit of {} bytes", kMaxFileBytes);
  }
  const size_t size = std::min(file_bytes_, wanted);
  if (buffer_.size() > kKeptBytes) std::string().swap(buffer_);
  if (buffer_.size() < size) buffer_.resize(size);
  size_t done = 0;
  while (done < size) {
    const ssize_t count = ::read(file.get(), &buffer_[done], size - done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail();
    if (count > 0) done += count;
  }
  return {buffer_.data(), done};
}

}  // namespace trainbench::photos
