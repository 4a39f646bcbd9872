#include "base/text/text_stream.h"

#include <iconv.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "base/error.h"

namespace trainbench {

class TextStream::Decoder {
 public:
  // zlib passes a file that is not gzipped through unchanged.
  explicit Decoder(const std::filesystem::path& path)
      : name_(path == "-" ? "standard input" : path.string()),
        file_(path == "-" ? gzdopen(::dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rbe")) {
    if (!file_) fail(std::generic_category().message(errno));
  }

  std::string_view next() {
    std::string_view bytes = read();
    if (!started_) bytes.remove_prefix(take_byte_order_mark(bytes));
    started_ = true;
    return converter_ ? convert(bytes) : bytes;
  }

  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  struct Close {
    void operator()(gzFile file) const { gzclose(file); }
    void operator()(iconv_t converter) const { iconv_close(converter); }
  };

  [[noreturn]] void fail(std::string_view cause) const {
    throw InputError("{}: cannot read: {}", name_, cause);
  }

  std::string_view read() {
    const int count = gzread(file_.get(), raw_.data() + carried_, raw_.size() - carried_);
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) fail(std::generic_category().message(errno));
    if (status != Z_OK) fail("the gzip data is damaged or cut short");
    return {raw_.data(), carried_ + count};
  }

  size_t take_byte_order_mark(std::string_view bytes) {
    if (bytes.starts_with("\xEF\xBB\xBF")) return 3;
    if (!bytes.starts_with("\xFF\xFE") && !bytes.starts_with("\xFE\xFF")) return 0;
    iconv_t converter = iconv_open("UTF-8", bytes[0] == '\xFF' ? "UTF-16LE" : "UTF-16BE");
    if (reinterpret_cast<intptr_t>(converter) == -1) fail("this system cannot convert UTF-16");
    converter_.reset(converter);
    return 2;
  }

  std::string_view convert(std::string_view bytes) {
    char* in = raw_.data() + (bytes.data() - raw_.data());
    size_t in_left = bytes.size();
    char* out = text_.data();
    size_t out_left = text_.size();
    iconv(converter_.get(), &in, &in_left, &out, &out_left);
    // A character split between two pieces waits for the next; anything more is an error.
    if (in_left > 3 || (in_left > 0 && out == text_.data())) fail("it is not valid UTF-16");
    std::memmove(raw_.data(), in, in_left);
    carried_ = in_left;
    return {text_.data(), text_.size() - out_left};
  }

  static constexpr size_t kPieceBytes = 65536;
  std::string name_;
  std::unique_ptr<gzFile_s, Close> file_;
  std::unique_ptr<void, Close> converter_;
  bool started_ = false;
  size_t carried_ = 0;
  std::array<char, kPieceBytes> raw_;
  std::array<char, kPieceBytes * 3 / 2> text_;
};

TextStream::TextStream(const std::filesystem::path& path)
    : decoder_(std::make_unique<Decoder>(path)) {}
TextStream::~TextStream() = default;

std::string_view TextStream::next() { return decoder_->next(); }
const std::string& TextStream::name() const { return decoder_->name(); }

std::string read_text(TextStream& stream, size_t limit_bytes) {
  std::string text;
  for (auto piece = stream.next(); !piece.empty(); piece = stream.next()) {
    text += piece;
    if (text.size() > limit_bytes) {
      throw InputError("{}: larger than the limit of {} MiB", stream.name(), limit_bytes >> 20);
    }
  }
  return text;
}

}  // namespace trainbench
