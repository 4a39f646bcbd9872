// Dropout.
#include "kernels/cpu/ops/context.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ops/dropout.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainbench::cpu::HWY_NAMESPACE {
namespace {

struct DropoutArgs {
  Dropout op;
  const void* x;
  void* y;
  const StepControls* controls;
};

// dropout_hash(), a vector at a time.
template <typename R>
void dropout(const DropoutArgs& arguments, Range elements) {
  const DropoutArgs args = arguments;
  const hn::RebindToUnsigned<hn::DFromV<Vec<R>>> words;
  const uint32_t threshold = args.op.threshold();
  const float gain = args.op.gain();
  const auto lanes = hn::Iota(words, 0);
  const auto key = hn::Set(words, dropout_key(args.controls->dropout_seed, args.op.layer));
  for (int64_t i = elements.begin; i < elements.end; i += R::kWidth) {
    auto x = hn::Xor(hn::Mul(hn::Add(lanes, hn::Set(words, static_cast<uint32_t>(i))),
                             hn::Set(words, kPositionFactor)),
                     key);
    x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(words, kFirstScrambleFactor));
    x = hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(words, kSecondScrambleFactor));
    const auto dropped = hn::Lt(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(words, threshold));
    R::put(hn::Mul(R::get(args.x, i),
                   hn::IfThenZeroElse(hn::RebindMask(R::kFloats, dropped), R::all(gain))),
           args.y, i);
  }
}

Launch bind_dropout(const Context& context, const Dropout& op) {
  const Binding& b = context.b;
  const int64_t count = b.shape(op.y).elements();
  return context.over_elements(
      count, DropoutArgs{op, b.at(op.x), b.at(op.y), b.at<StepControls>(op.controls)},
      with_rows(context, count, []<typename R>(R) { return dropout<R>; }));
}

}  // namespace
}  // namespace trainbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainbench::cpu {

TRAINBENCH_DISPATCH(Dropout, bind_dropout)

}  // namespace trainbench::cpu
#endif
