// Hands out a file's bytes, inflating them if they are gzipped, whatever the file is called.
#pragma once

#include <memory>
#include <string>
#include <string_view>

struct z_stream_s;  // NOLINT(readability-identifier-naming): zlib's.

namespace trainbench {

class Inflater {
 public:
  // `contents` must outlive it. Its InputErrors start with `name`.
  Inflater(std::string name, std::string_view contents);
  ~Inflater();

  // Fewer at the end of the file. Memory grows with what is found, not with what a header claims.
  std::string take(size_t count);

 private:
  void inflate_some(std::string& bytes, size_t count);

  std::string name_;
  std::string_view rest_;
  std::unique_ptr<z_stream_s> stream_;  // Null for a plain file.
  bool has_ended_ = false;
};

}  // namespace trainbench
