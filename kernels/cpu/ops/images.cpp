// Turns staged pixels into the network's input.
#include "kernels/cpu/ops/context.h"

namespace trainbench::cpu {
namespace {

template <typename T, typename Pixel>
void convert_images(Range rows, ConvertImages op, const void* pixels, void* y, int64_t source_width,
                    int64_t width) {
  const Pixel* from = static_cast<const Pixel*>(pixels) + (rows.begin * source_width);
  T* to = static_cast<T*>(y) + (rows.begin * width);
  const auto convert = [&](Pixel pixel, int colour) {
    return static_cast<T>((static_cast<float>(pixel) * op.scale[colour]) + op.shift[colour]);
  };
  if (op.colours == 1 && width == source_width) {
    // The compiler can vectorise this case.
    std::transform(from, from + (rows.size() * width), to,
                   [&](Pixel pixel) { return convert(pixel, 0); });
    return;
  }
  for (int64_t row = 0; row < rows.size(); ++row, from += source_width, to += width) {
    for (int i = 0, colour = 0; i < width; ++i) {
      to[i] = i < source_width ? convert(from[i], colour) : T{};
      if (++colour == op.colours) colour = 0;
    }
  }
}

template <typename T>
auto pick_conversion(DataType pixels) {
  return pixels == DataType::kU8 ? convert_images<T, uint8_t> : convert_images<T, float>;
}

}  // namespace

Launch bind(const Context& context, const ConvertImages& op) {
  if (op.blocks) refuse(ConvertImages::kName);
  const Binding& b = context.b;
  const DataType pixels = b.type(op.pixels);
  const Shape y = b.shape(op.y);
  const auto kernel =
      context.is_bf16() ? pick_conversion<BFloat16>(pixels) : pick_conversion<float>(pixels);
  return context.over_rows(y.pixels(), y.c, kernel, op, b.at(op.pixels), b.at(op.y),
                           b.shape(op.pixels).c, y.c);
}

Launch bind(const Context& /*context*/, const ClearPaddedTaps& /*op*/) {
  refuse(ClearPaddedTaps::kName);
}

}  // namespace trainbench::cpu
