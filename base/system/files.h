// Whole-file reads with a size limit, and writes that never leave half a file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace trainbench {

// Owns what open() or socket() returned, even if that is a failure.
class FileDescriptor {
 public:
  explicit FileDescriptor(int number) : number_(number) {}
  FileDescriptor(FileDescriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~FileDescriptor();

  [[nodiscard]] int get() const { return number_; }
  [[nodiscard]] bool is_open() const { return number_ >= 0; }

 private:
  int number_;
};

// Throws the InputError "PATH: cannot VERB: CAUSE", for an error as in errno.
[[noreturn]] void fail_to(const char* verb, const std::filesystem::path& path, int error);

// With those above it. Throws InputError.
void make_folder(const std::filesystem::path& folder);

// Throws InputError if the file cannot be read or holds more than `limit_bytes`.
std::string read_file(const std::filesystem::path& path, size_t limit_bytes);

// Replaces `path` in one step, so that a reader or a crash sees the old file or the new one.
// A symbolic link is followed; a device or pipe, such as /dev/null, is written in place.
void write_file(const std::filesystem::path& path, std::string_view contents);

// Throws the InputError that write_file would, without changing `path`.
void require_writable(const std::filesystem::path& path);

// Whether writing one would replace the other. A folder or a device is never replaced.
bool is_same_file(const std::filesystem::path& one, const std::filesystem::path& other);

// The folder above the one that holds this program: the build tree or the install prefix.
std::filesystem::path install_prefix();
// Where the Python programs that ship with this one are.
inline std::filesystem::path engines_folder() {
  return install_prefix() / "share/trainbench/engines";
}

}  // namespace trainbench
