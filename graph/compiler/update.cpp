#include "graph/compiler/update.h"

namespace trainbench {
namespace {

bool reduces_in_16bit(const Lowering& l) { return l.is_16bit() && l.options.allreduce_16bit; }

// A 16-bit allreduce could overflow at a loss scale that has grown with the ranks. So the growth is
// taken out before it, and put back after it.
float allreduce_headroom(const Lowering& l) {
  return l.options.type == DataType::kF16 ? l.options.first_loss_scale / kBaseLossScale : 1;
}

void convert(Lowering& l, Region from, Region to, int64_t begin, int64_t end, float factor = 1) {
  if (end > begin && (from != to || factor != 1))
    l.emit(Convert{l.range(from, begin, end), l.range(to, begin, end), factor});
}

}  // namespace

void lower_bucket(Lowering& l) {
  const auto [begin, matrices_end, end] = l.layout.buckets()[l.program.buckets.size()];
  Region reduced = Region::kGradients;
  if (reduces_in_16bit(l)) {
    reduced = Region::kGradients16Bit;
    convert(l, reduced, reduced, begin, matrices_end, 1 / allreduce_headroom(l));
    convert(l, Region::kGradients, reduced, matrices_end, end, 1 / allreduce_headroom(l));
  } else if (l.is_16bit()) {
    convert(l, Region::kGradients16Bit, reduced, begin, matrices_end);
  }
  l.program.buckets.push_back({l.range(reduced, begin, end), l.program.ops.size()});
}

void lower_zero_gradients(Lowering& l) {
  const int64_t count = l.layout.trained_elements();
  l.emit(Zero{l.range(Region::kGradients, 0, count)});
  if (l.is_16bit()) l.emit(Zero{l.range(Region::kGradients16Bit, 0, count)});
  while (l.program.buckets.size() < l.layout.buckets().size()) lower_bucket(l);
}

void lower_update(Lowering& l) {
  const int64_t count = l.layout.trained_elements();
  const auto whole = [&](Region region) { return l.range(region, 0, count); };
  const bool scales_loss = l.options.type == DataType::kF16;
  if (reduces_in_16bit(l))
    convert(l, Region::kGradients16Bit, Region::kGradients, 0, count, allreduce_headroom(l));
  // After the allreduce, so that every rank skips the same steps.
  if (scales_loss) l.emit(CheckOverflow{whole(Region::kGradients), l.program.state});
  Update update{l.options.optimizer, whole(Region::kWeights), whole(Region::kGradients),
                l.program.controls, l.program.state};
  for (size_t slot = 0; slot < traits(update.optimizer).slots.size(); ++slot)
    update.slots.at(slot) = whole(kSlotRegions.at(slot));
  if (l.is_16bit()) update.weights_16bit = whole(Region::kWeights16Bit);
  l.emit(update);
  if (scales_loss) l.emit(AdjustLossScale{l.program.state});
}

}  // namespace trainbench
