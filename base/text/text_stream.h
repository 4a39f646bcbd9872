// Reads a text file in pieces as UTF-8, whether it is gzipped, UTF-16 or starts with a BOM.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's.

namespace trainbench {

class TextStream {
 public:
  // "-" is standard input. Every failure is an InputError that names the file.
  explicit TextStream(const std::filesystem::path& path);

  // The next piece; empty at the end.
  std::string next();
  // All that is left, which must come to at most `limit_bytes`.
  std::string rest(size_t limit_bytes);
  // The file's name for messages.
  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  [[noreturn]] void fail(std::string_view cause) const;
  std::string read(size_t count);
  std::string from_utf16(std::string bytes);

  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::string start_;  // The first two bytes, which tell UTF-16 and its byte order.
};

}  // namespace trainbench
