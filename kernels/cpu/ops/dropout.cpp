// Dropout.
#include "kernels/cpu/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainbench::cpu::HWY_NAMESPACE {
namespace {

// dropout_hash(), a vector at a time.
template <typename R>
void dropout(Range elements, Dropout op, const void* from, void* to, const StepControls* controls) {
  const hn::RebindToUnsigned<hn::DFromV<Vec<R>>> words;
  const uint32_t threshold = op.threshold();
  const float gain = op.gain();
  const auto lanes = hn::Iota(words, 0);
  const auto key = hn::Set(words, dropout_key(controls->dropout_seed, op.layer));
  for (int64_t i = elements.begin; i < elements.end; i += R::kWidth) {
    auto x = hn::Xor(hn::Mul(hn::Add(lanes, hn::Set(words, static_cast<uint32_t>(i))),
                             hn::Set(words, kPositionFactor)),
                     key);
    x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(words, kFirstScrambleFactor));
    x = hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(words, kSecondScrambleFactor));
    const auto dropped = hn::Lt(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(words, threshold));
    R::put(hn::Mul(R::get(from, i),
                   hn::IfThenZeroElse(hn::RebindMask(R::kFloats, dropped), R::all(gain))),
           to, i);
  }
}

Launch bind_dropout(const Context& context, const Dropout& op) {
  const Binding& b = context.b;
  const int64_t count = b.shape(op.y).elements();
  const auto kernel = with_rows(context, count, []<typename R>(R) { return dropout<R>; });
  return context.over_elements(count, kernel, op, b.at(op.x), b.at(op.y),
                               b.at<StepControls>(op.controls));
}

}  // namespace
}  // namespace trainbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TRAINBENCH_DISPATCH(Dropout, bind_dropout)
