#include "datasets/images/decode/decoder.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace trainbench::photos {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kJpegStart = "\xFF\xD8\xFF";
constexpr std::string_view kPngStart = "\x89PNG";

struct Signature {
  size_t offset;
  std::string_view bytes;
  const char* format;
};

constexpr auto kOtherFormats = std::to_array<Signature>({{8, "WEBP", "WebP"},
                                                         {0, "BM", "BMP"},
                                                         {0, "GIF8", "GIF"},
                                                         {0, "II*\0"sv, "TIFF"},
                                                         {0, "MM\0*"sv, "TIFF"},
                                                         {0, "P5", "PGM"},
                                                         {0, "P6", "PPM"},
                                                         {4, "ftyp", "HEIF or AVIF"}});

}  // namespace

void Pixels::reshape(const Window& window) {
  constexpr size_t kKeptBytes = size_t{32} << 20;
  window_ = window;
  const size_t needed = (row_bytes() * window.height) + kSlackBytes;
  // One huge image must not hold on to its memory for the rest of the run.
  if (needed > bytes_.size() || bytes_.size() > std::max(needed, kKeptBytes)) {
    bytes_ = std::vector<uint8_t>(needed);
  }
}

void require_known_format(std::string_view start) {
  if (start.starts_with(kJpegStart) || start.starts_with(kPngStart)) return;
  if (start.empty()) throw InputError("the file is empty");
  for (const auto& [offset, bytes, format] : kOtherFormats) {
    if (start.size() > offset && start.substr(offset).starts_with(bytes)) {
      throw InputError("in {} format, but only JPEG and PNG are read; convert it", format);
    }
  }
  const size_t first = start.find_first_not_of("\xEF\xBB\xBF \t\r\n");
  if (first != std::string_view::npos && start[first] == '<') {
    throw InputError("an HTML or XML page, not an image");
  }
  throw InputError("not a JPEG or PNG image");
}

std::unique_ptr<Decoder> open_image(std::string_view contents) {
  require_known_format(contents);
  auto decoder = contents.starts_with(kJpegStart) ? open_jpeg(contents) : open_png(contents);
  const auto [width, height] = decoder->extent();
  if (int64_t{width} * height > kMaxPixels || std::max(width, height) > kMaxSide) {
    throw InputError("{}x{} is past the limit of {} pixels, or {} a side", width, height,
                     kMaxPixels, kMaxSide);
  }
  return decoder;
}

}  // namespace trainbench::photos
