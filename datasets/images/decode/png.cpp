// PNG, through libpng.
#include <png.h>

#include <cstring>

#include "base/error.h"
#include "datasets/images/decode/decoder.h"

namespace trainbench::photos {
namespace {

// The exception passes through libpng's frames, which own nothing, as its usual longjmp would.
[[noreturn]] void on_error(png_structp, const char* message) {
  throw InputError("damaged PNG: {}", message);
}

void on_read(png_structp png, png_bytep target, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) throw InputError("truncated: the PNG data stops short");
  std::memcpy(target, rest.data(), count);
  rest.remove_prefix(count);
}

class PngDecoder final : public Decoder {
 public:
  PngDecoder()
      : png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, on_error,
                                    [](png_structp, const char*) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  void read_header(std::string_view contents) {
    if (info_ == nullptr) throw std::bad_alloc();
    rest_ = contents;
    png_set_read_fn(png_, &rest_, on_read);
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // open_image() checks the size.
    // Text, gamma and colour profiles change nothing here, and can inflate without bound.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
  }

  [[nodiscard]] Extent extent() const override {
    return {static_cast<int>(png_get_image_width(png_, info_)),
            static_cast<int>(png_get_image_height(png_, info_))};
  }
  [[nodiscard]] const char* kind() const override { return "PNG"; }
  [[nodiscard]] int max_shrink() const override { return 1; }

  void decode(int /*shrink*/, const Window& window, Pixels& pixels) override {
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_gray_to_rgb(png_);
    // Alpha, where there is any, lands in the spare byte: ignored, as torchvision ignores it.
    png_set_filler(png_, 0, PNG_FILLER_AFTER);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    const auto [width, height] = extent();
    pixels.reshape({0, window.top, width, window.height});
    if (std::cmp_not_equal(png_get_rowbytes(png_, info_), pixels.row_bytes())) {
      throw InputError("an unsupported kind of PNG");
    }
    // Decode to the last row, so that damage is found whatever the window.
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < height; ++y) {
        const bool is_wanted = y >= window.top && y < window.top + window.height;
        png_read_row(png_, is_wanted ? pixels.row(y) : nullptr, nullptr);
      }
    }
  }

 private:
  png_structp png_;
  png_infop info_;
  std::string_view rest_;
};

}  // namespace

std::unique_ptr<Decoder> open_png(std::string_view contents) {
  auto decoder = std::make_unique<PngDecoder>();
  decoder->read_header(contents);
  return decoder;
}

}  // namespace trainbench::photos
