// Decodes part of an image file, whose format is detected from its contents, never from its name.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace trainbench::photos {

constexpr int64_t kMaxPixels = int64_t{1} << 27;
constexpr int64_t kMaxSide = 65500;  // libjpeg's own limit.

struct Extent {
  int width = 0;
  int height = 0;
};

struct Window {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;
};

// A window of an image. A pixel is red, green, blue and a spare byte, so that it fills a vector.
class Pixels {
 public:
  static constexpr int kPixelBytes = 4;
  static constexpr int kSlackBytes = 64;  // Readable past the last row, for whole vectors.

  void reshape(const Window& window);  // Leaves the contents undefined.
  [[nodiscard]] const Window& window() const { return window_; }
  [[nodiscard]] int64_t row_bytes() const { return int64_t{window_.width} * kPixelBytes; }
  // `y` counts from the top of the image; the row starts at the window's left edge.
  uint8_t* row(int y) { return &bytes_[(y - window_.top) * row_bytes()]; }
  [[nodiscard]] const uint8_t* row(int y) const { return &bytes_[(y - window_.top) * row_bytes()]; }

 private:
  Window window_;
  std::vector<uint8_t> bytes_;
};

// Everything here throws an InputError that gives the cause alone: callers know the path.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  [[nodiscard]] virtual Extent extent() const = 0;
  [[nodiscard]] virtual const char* kind() const = 0;  // Such as "CMYK JPEG".
  // The largest power of two by which decode() can divide the sides, rounding them up.
  [[nodiscard]] virtual int max_shrink() const = 0;
  // Decodes at least `window` of the downscaled image. Call it once.
  virtual void decode(int shrink, const Window& window, Pixels& pixels) = 0;
};

// Reads the header. `contents` must outlive the result.
std::unique_ptr<Decoder> open_image(std::string_view contents);

// Throws unless a file that starts like this is of a format that open_image() reads.
void require_known_format(std::string_view start);

// For the formats' own use.
std::unique_ptr<Decoder> open_jpeg(std::string_view contents);
std::unique_ptr<Decoder> open_png(std::string_view contents);

}  // namespace trainbench::photos
