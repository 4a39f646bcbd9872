// Reads a text file in pieces as UTF-8, whether it is gzipped, UTF-16 or starts with a BOM.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace trainbench {

class TextStream {
 public:
  // "-" is standard input. Every failure is an InputError that names the file.
  explicit TextStream(const std::filesystem::path& path);
  TextStream(const TextStream&) = delete;
  TextStream& operator=(const TextStream&) = delete;
  ~TextStream();

  // The next piece, valid until the next call; empty at the end.
  std::string_view next();
  // The file's name for messages.
  [[nodiscard]] const std::string& name() const;

 private:
  class Decoder;
  std::unique_ptr<Decoder> decoder_;
};

// All that is left of the stream, which must come to at most `limit_bytes`.
std::string read_text(TextStream& stream, size_t limit_bytes);

}  // namespace trainbench
