// Turns staged pixels into the network's input.
#include "kernels/cpu/ops/context.h"

namespace trainbench::cpu {
namespace {

struct ImageArgs {
  ConvertImages op;
  const void* pixels;
  void* y;
  int64_t source_width;
  int64_t width;
};

template <typename T, typename Pixel>
void convert_images(const ImageArgs& arguments, Range rows) {
  const ImageArgs args = arguments;
  const Pixel* from = static_cast<const Pixel*>(args.pixels) + (rows.begin * args.source_width);
  T* to = static_cast<T*>(args.y) + (rows.begin * args.width);
  const auto convert = [&](Pixel pixel, int colour) {
    return static_cast<T>((static_cast<float>(pixel) * args.op.scale[colour]) +
                          args.op.shift[colour]);
  };
  if (args.op.colours == 1 && args.width == args.source_width) {
    // The compiler can vectorise this case.
    std::transform(from, from + (rows.size() * args.width), to,
                   [&](Pixel pixel) { return convert(pixel, 0); });
    return;
  }
  for (int64_t row = 0; row < rows.size(); ++row, from += args.source_width, to += args.width) {
    for (int i = 0, colour = 0; i < args.width; ++i) {
      to[i] = i < args.source_width ? convert(from[i], colour) : T{};
      if (++colour == args.op.colours) colour = 0;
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
  const ImageArgs args{op, b.at(op.pixels), b.at(op.y), b.shape(op.pixels).c, b.shape(op.y).c};
  const DataType pixels = b.type(op.pixels);
  return context.over_rows(
      b.shape(op.y).pixels(), args.width, args,
      context.is_bf16() ? pick_conversion<BFloat16>(pixels) : pick_conversion<float>(pixels));
}

Launch bind(const Context& /*context*/, const ClearPaddedTaps& /*op*/) {
  refuse(ClearPaddedTaps::kName);
}

}  // namespace trainbench::cpu
