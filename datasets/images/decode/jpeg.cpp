// JPEG, through libjpeg-turbo.
#include <algorithm>
#include <array>
#include <cstdio>

// These need <cstdio>, and this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/error.h"
#include "datasets/images/decode/decoder.h"

namespace trainbench::photos {
namespace {

// Encoders write about ten scans. Each costs a pass over the image, however few bytes it has.
constexpr int kMaxScans = 100;

[[noreturn]] void refuse_truncated() { throw InputError("truncated: the JPEG data stops short"); }

// The exception passes through libjpeg's frames, which own nothing, as its usual longjmp would.
[[noreturn]] void on_error(j_common_ptr info) {
  if (info->err->msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
  if (info->err->msg_code == JERR_IMAGE_TOO_BIG) {
    throw InputError("past the limit of {} pixels a side", kMaxSide);
  }
  std::array<char, JMSG_LENGTH_MAX> message{};
  info->err->format_message(info, message.data());
  throw InputError("damaged or unsupported JPEG: {}", message.data());
}

// libjpeg only warns when it invents missing pixels. Its other warnings, such as for padding
// between segments, are common in valid files.
void on_message(j_common_ptr info, int level) {
  if (level >= 0) return;
  const int code = info->err->msg_code;
  if (code == JWRN_JPEG_EOF) refuse_truncated();
  if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) {
    on_error(info);
  }
}

void on_progress(j_common_ptr info) {
  if (reinterpret_cast<j_decompress_ptr>(info)->input_scan_number > kMaxScans) {
    throw InputError("past the limit of {} scans in a JPEG", kMaxScans);
  }
}

// CMYK values are stored inverted, as Adobe writes them and Pillow assumes.
void cmyk_to_rgb(uint8_t* pixel, int count) {
  for (; count > 0; --count, pixel += Pixels::kPixelBytes) {
    for (int colour = 0; colour < 3; ++colour) {
      pixel[colour] = ((pixel[colour] * pixel[3]) + 127) / 255;
    }
  }
}

class JpegDecoder final : public Decoder {
 public:
  // One decoder per file. Otherwise a file that lacks its tables would reuse the previous file's.
  JpegDecoder() {
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    jpeg_create_decompress(&info_);
    progress_.progress_monitor = on_progress;
    info_.progress = &progress_;
  }
  ~JpegDecoder() override { jpeg_destroy_decompress(&info_); }

  void read_header(std::string_view contents) {
    jpeg_mem_src(&info_, reinterpret_cast<const uint8_t*>(contents.data()), contents.size());
    jpeg_read_header(&info_, TRUE);
    // Decoding stops below the crop, so without this check truncation could go unnoticed.
    // Entropy-coded data never holds the end marker's bytes.
    const std::string_view coded = contents.substr(contents.size() - info_.src->bytes_in_buffer);
    has_end_ = coded.rfind("\xFF\xD9") != std::string_view::npos;
  }

  [[nodiscard]] Extent extent() const override {
    return {static_cast<int>(info_.image_width), static_cast<int>(info_.image_height)};
  }
  [[nodiscard]] const char* kind() const override {
    if (info_.jpeg_color_space == JCS_CMYK) return "CMYK JPEG";
    if (info_.jpeg_color_space == JCS_YCCK) return "YCCK JPEG";
    if (info_.jpeg_color_space == JCS_GRAYSCALE) return "grey JPEG";
    return info_.progressive_mode != FALSE ? "progressive JPEG" : "JPEG";
  }
  [[nodiscard]] int max_shrink() const override { return DCTSIZE; }

  void decode(int shrink, const Window& window, Pixels& pixels) override {
    if (!has_end_) refuse_truncated();
    const bool is_cmyk = info_.num_components == 4;
    info_.out_color_space = is_cmyk ? JCS_CMYK : JCS_EXT_RGBX;
    info_.scale_num = 1;
    info_.scale_denom = shrink;
    jpeg_start_decompress(&info_);

    // Colour is interpolated between neighbours, which the outermost columns lack.
    constexpr int kMargin = 4;
    JDIMENSION left = std::max(window.left - kMargin, 0);
    JDIMENSION width =
        std::min<JDIMENSION>(window.left + window.width + kMargin, info_.output_width) - left;
    jpeg_crop_scanline(&info_, &left, &width);  // Widens it to whole blocks.
    pixels.reshape({static_cast<int>(left), window.top, static_cast<int>(width), window.height});

    if (window.top > 0) jpeg_skip_scanlines(&info_, window.top);
    for (int y = window.top; y < window.top + window.height; ++y) {
      uint8_t* row = pixels.row(y);
      if (jpeg_read_scanlines(&info_, &row, 1) != 1) refuse_truncated();
      if (is_cmyk) cmyk_to_rgb(row, static_cast<int>(width));
    }
  }

 private:
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  bool has_end_ = false;
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg(std::string_view contents) {
  auto decoder = std::make_unique<JpegDecoder>();
  decoder->read_header(contents);
  return decoder;
}

}  // namespace trainbench::photos
