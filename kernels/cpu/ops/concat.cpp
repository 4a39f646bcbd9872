// Copying channels.
#include "kernels/cpu/ops/context.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ops/concat.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainbench::cpu::HWY_NAMESPACE {
namespace {

struct CopyArgs {
  CopyChannels op;
  const void* x;
  const void* addend;
  void* y;
  int64_t x_width;
  int64_t y_width;
};

template <typename R>
void copy_channels(const CopyArgs& arguments, Range pixels) {
  using T = R::Type;
  const CopyArgs args = arguments;
  for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
    const int64_t from = (pixel * args.x_width) + args.op.from;
    const int64_t to = (pixel * args.y_width) + args.op.to;
    int64_t c = 0;
    for (; c + R::kWidth <= args.op.count; c += R::kWidth) {
      const auto x = R::get(args.x, from + c);
      R::put(args.addend == nullptr ? x : hn::Add(x, R::get(args.addend, from + c)), args.y,
             to + c);
    }
    const auto element = [&](const void* base) {
      return base == nullptr || c >= args.op.count
                 ? 0
                 : static_cast<float>(static_cast<const T*>(base)[from + c]);
    };
    for (; c < args.op.padded_count(); ++c)
      static_cast<T*>(args.y)[to + c] = static_cast<T>(element(args.x) + element(args.addend));
  }
}

Launch bind_copy(const Context& context, const CopyChannels& op) {
  const Binding& b = context.b;
  const CopyArgs args{op,         b.at(op.x),      b.at(op.addend),
                      b.at(op.y), b.shape(op.x).c, b.shape(op.y).c};
  return context.over_rows(
      b.shape(op.y).pixels(), op.count, args,
      with_rows(context, op.count, []<typename R>(R) { return copy_channels<R>; }));
}

}  // namespace
}  // namespace trainbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainbench::cpu {

TRAINBENCH_DISPATCH(CopyChannels, bind_copy)

}  // namespace trainbench::cpu
#endif
