#include "base/system/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <random>
#include <system_error>

#include "base/error.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;

bool write_all(int descriptor, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = ::write(descriptor, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) contents.remove_prefix(written);
  }
  return true;
}

bool is_special(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored);
}

fs::path resolve_target(const fs::path& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) fail_to("write", path, EISDIR);
  fs::path target = fs::weakly_canonical(path, error);
  if (error) fail_to("write", path, error.value());
  if (!target.has_filename()) fail_to("write", path, ENOENT);
  return target;
}

// Random, not the process id: containers that share a volume reuse ids.
fs::path temporary_beside(const fs::path& target) {
  std::random_device random;
  return target.parent_path() / fmt::format(".trainbench-{:08x}{:08x}.tmp", random(), random());
}

int create(const fs::path& path) {
  return ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

}  // namespace

FileDescriptor::~FileDescriptor() {
  if (is_open()) ::close(number_);
}

void fail_to(const char* verb, const fs::path& path, int error) {
  throw InputError("{}: cannot {}: {}", path.string(), verb,
                   std::generic_category().message(error));
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail_to("create the folder", folder, error.value());
}

std::string read_file(const fs::path& path, size_t limit_bytes) {
  const FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file.is_open() || ::fstat(file.get(), &status) != 0) fail_to("read", path, errno);
  const auto require_within_limit = [&](size_t bytes) {
    if (bytes > limit_bytes) {
      throw InputError("{}: larger than the limit of {} bytes", path.string(), limit_bytes);
    }
  };
  require_within_limit(status.st_size);
  std::string contents;
  contents.reserve(status.st_size);
  std::array<char, 65536> chunk;
  while (const ssize_t count = ::read(file.get(), chunk.data(), chunk.size())) {
    if (count < 0 && errno != EINTR) fail_to("read", path, errno);
    if (count > 0) contents.append(chunk.data(), count);
    require_within_limit(contents.size());  // A pipe has no size until it is read.
  }
  return contents;
}

void write_file(const fs::path& path, std::string_view contents) {
  if (is_special(path)) {
    const FileDescriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!file.is_open() || !write_all(file.get(), contents)) fail_to("write", path, errno);
    return;
  }
  const fs::path target = resolve_target(path);
  const fs::path temporary = temporary_beside(target);
  const FileDescriptor file(create(temporary));
  if (!file.is_open()) fail_to("write", path, errno);
  if (!write_all(file.get(), contents) || ::fsync(file.get()) != 0 ||
      ::rename(temporary.c_str(), target.c_str()) != 0) {
    const int error = errno;
    ::unlink(temporary.c_str());
    fail_to("write", path, error);
  }
}

void require_writable(const fs::path& path) {
  if (is_special(path)) {
    if (::access(path.c_str(), W_OK) != 0) fail_to("write", path, errno);
    return;
  }
  const fs::path temporary = temporary_beside(resolve_target(path));
  const FileDescriptor file(create(temporary));
  if (!file.is_open()) fail_to("write", path, errno);
  ::unlink(temporary.c_str());
}

bool is_same_file(const fs::path& one, const fs::path& other) {
  std::error_code error;
  if (one.empty() || other.empty() || is_special(one) || fs::is_directory(one, error)) return false;
  if (fs::equivalent(one, other, error)) return true;  // Also through a second mount.
  const fs::path resolved = fs::weakly_canonical(fs::absolute(one), error);
  return !error && resolved == fs::weakly_canonical(fs::absolute(other), error);
}

fs::path install_prefix() { return fs::canonical("/proc/self/exe").parent_path().parent_path(); }

}  // namespace trainbench
