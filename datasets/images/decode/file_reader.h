// Reads image files into one reused buffer, and never waits on a pipe or a device.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace trainbench::photos {

constexpr int64_t kMaxFileBytes = int64_t{512} << 20;

// Asks the kernel to read ahead a file that is needed soon. Any error is left for that read.
void read_ahead(const std::string& path);

class FileReader {
 public:
  // At most the first `wanted` bytes, valid until the next call. Throws an InputError that gives
  // the cause alone.
  std::string_view read(const std::string& path, int64_t wanted = kMaxFileBytes);
  [[nodiscard]] int64_t file_bytes() const { return file_bytes_; }  // Of the last file read.

 private:
  std::string buffer_;
  int64_t file_bytes_ = 0;
};

}  // namespace trainbench::photos
