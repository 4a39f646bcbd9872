#include "base/text/text_stream.h"

#include <unistd.h>
#include <zlib.h>

#include <boost/locale/encoding_utf.hpp>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "base/error.h"

namespace trainbench {

// zlib passes a file that is not gzipped through unchanged.
TextStream::TextStream(const std::filesystem::path& path)
    : name_(path == "-" ? "standard input" : path.string()),
      file_(path == "-" ? gzdopen(::dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rbe"),
            gzclose) {
  if (!file_) fail(std::generic_category().message(errno));
}

void TextStream::fail(std::string_view cause) const {
  throw InputError("{}: cannot read: {}", name_, cause);
}

std::string TextStream::read(size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(gzfread(bytes.data(), 1, count, file_.get()));
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) fail(std::generic_category().message(errno));
  if (status != Z_OK) fail("the gzip data is damaged or cut short");
  return bytes;
}

std::string TextStream::next() {
  std::string piece = read(65536);
  const bool is_first = start_.empty();
  if (is_first) start_ = piece.substr(0, 2);
  if (!piece.empty() && (start_ == "\xFF\xFE" || start_ == "\xFE\xFF")) piece = from_utf16(piece);
  if (is_first && piece.starts_with("\xEF\xBB\xBF")) piece.erase(0, 3);
  return piece;
}

std::string TextStream::from_utf16(std::string bytes) {
  namespace conv = boost::locale::conv;
  if (bytes.size() % 2 != 0) fail("it is not valid UTF-16");
  const bool is_big_endian = start_[0] == '\xFE';
  // A piece must not end between the halves of a surrogate pair.
  if ((bytes[bytes.size() - (is_big_endian ? 2 : 1)] & 0xFC) == 0xD8) bytes += read(2);
  std::u16string units(bytes.size() / 2, 0);
  std::memcpy(units.data(), bytes.data(), 2 * units.size());
  if (is_big_endian) ::swab(bytes.data(), units.data(), std::ssize(bytes));
  try {
    return conv::utf_to_utf<char>(units, conv::stop);
  } catch (const conv::conversion_error&) {
    fail("it is not valid UTF-16");
  }
}

std::string TextStream::rest(size_t limit_bytes) {
  std::string text;
  for (std::string piece = next(); !piece.empty(); piece = next()) {
    text += piece;
    if (text.size() > limit_bytes) {
      throw InputError("{}: larger than the limit of {} MiB", name_, limit_bytes >> 20);
    }
  }
  return text;
}

}  // namespace trainbench
