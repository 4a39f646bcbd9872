// Batch norm's statistics.
#include "kernels/shared/batch_norm.h"
#include "kernels/cpu/channel_sums.h"
#include "kernels/cpu/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainbench::cpu::HWY_NAMESPACE {
namespace {

// Totals: x minus the first pixel's x, and its square.
template <typename R>
void sum_moments(StatisticsArgs args, Range pixels, const RowScratch& scratch) {
  const int64_t channels = args.shape.c;
  const auto* x = static_cast<const R::Type*>(args.norm.x);
  float* sums = scratch.recent;
  for (int64_t begin = pixels.begin; begin < pixels.end;
       begin += RowScratch::kPixelsBetweenFlushes) {
    const int64_t end = std::min(begin + RowScratch::kPixelsBetweenFlushes, pixels.end);
    for (int64_t row = begin * channels; row < end * channels; row += channels) {
      for (int64_t c = 0; c < channels; c += R::kWidth) {
        const auto offset = hn::Sub(R::get(x, row + c), load(R::kFloats, x + c));
        R::accumulate(offset, R::all(1), sums, c);
        R::accumulate(offset, offset, sums + channels, c);
      }
    }
    scratch.flush(2 * channels);
  }
}

SumKernel<StatisticsArgs> pick_sum_moments(const Context& context, int64_t width) {
  return with_rows(context, width, []<typename R>(R) { return sum_moments<R>; });
}

}  // namespace
}  // namespace trainbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainbench::cpu {

namespace {

HWY_EXPORT(pick_sum_moments);

void store_affine(const StatisticsArgs& args, int c, ScaleShift affine) {
  static_cast<float*>(args.scale)[c] = affine.scale;
  static_cast<float*>(args.shift)[c] = affine.shift;
}

}  // namespace

Launch bind(const Context& context, const NormFromBatch& op) {
  if (op.sum != kNone) refuse(NormFromBatch::kName);
  const StatisticsArgs args = resolve(context.b, op);
  return [args, sums = ChannelSums(context.workers, args.shape), is_bf16 = context.is_bf16(),
          kernel = HWY_DYNAMIC_DISPATCH(pick_sum_moments)(context, args.shape.c)] {
    sums.run(kernel, args);
    for (int c = 0; c < args.shape.c; ++c) {
      const float origin = is_bf16
                               ? static_cast<float>(static_cast<const BFloat16*>(args.norm.x)[c])
                               : static_cast<const float*>(args.norm.x)[c];
      store_affine(args, c, finish_moments(args, c, origin, sums.total(0, c), sums.total(1, c)));
    }
  };
}

Launch bind(const Context& context, const NormFromRunning& op) {
  return [args = resolve(context.b, op)] {
    for (int c = 0; c < args.shape.c; ++c) store_affine(args, c, running_affine(args, c));
  };
}

}  // namespace trainbench::cpu
#endif
