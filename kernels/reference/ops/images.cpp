// Staged pixels, in either layout.
#include "kernels/reference/ops/context.h"

namespace trainbench::reference {
namespace {

void convert_to_blocks(Context& m, const ConvertImages& op, int pad) {
  constexpr int kBlock = SpaceToDepth::kBlock;
  const Shape from = m.shape(op.pixels);
  const Shape to = m.shape(op.y);
  Numbers& y = m.zeroed(op.y);
  for (int64_t pixel = 0; pixel < from.pixels(); ++pixel) {
    const int64_t h = (pixel / from.w % from.h) + pad;
    const int64_t w = (pixel % from.w) + pad;
    if (h / kBlock >= to.h || w / kBlock >= to.w) continue;
    const int64_t block =
        (((pixel / (from.h * from.w) * to.h) + (h / kBlock)) * to.w) + (w / kBlock);
    const int64_t first =
        (block * to.c) + (((h % kBlock * kBlock) + (w % kBlock)) * SpaceToDepth::kColours);
    for (int c = 0; c < op.colours; ++c)
      y[first + c] = (m.at(op.pixels)[(pixel * from.c) + c] * op.scale.at(c)) + op.shift.at(c);
  }
}

}  // namespace

void evaluate(Context& m, const ConvertImages& op) {
  if (op.blocks) {
    convert_to_blocks(m, op, op.blocks->original.pad);
    return;
  }
  const size_t from = m.shape(op.pixels).c;
  const size_t to = m.shape(op.y).c;
  m.set(op.y, [&](size_t i) {
    const size_t colour = i % to % op.colours;
    if (i % to >= from) return 0.0;
    return (m.at(op.pixels)[(i / to * from) + (i % to)] * op.scale.at(colour)) +
           op.shift.at(colour);
  });
}

void evaluate(Context& m, const ClearPaddedTaps& op) {
  const Numbers all = m.at(op.dw);
  Numbers& dw = m.zeroed(op.dw);
  const int size = op.blocks.original.size;
  const int64_t row =
      ConvShape{{.c = SpaceToDepth::kChannels}, 1, op.blocks.window()}.weights().elements();
  for (int64_t first = 0; first < std::ssize(dw); first += row) {
    for (int tap = 0; tap < size * size; ++tap) {
      const int64_t place = first + op.blocks.place(tap / size, tap % size);
      std::copy_n(&all[place], SpaceToDepth::kColours, &dw[place]);
    }
  }
}

}  // namespace trainbench::reference
