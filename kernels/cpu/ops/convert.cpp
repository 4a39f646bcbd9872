// Casts between fp32 and bf16, and clearing.
#include "kernels/cpu/ops/context.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ops/convert.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainbench::cpu::HWY_NAMESPACE {
namespace {

struct ConvertArgs {
  const void* x;
  void* y;
};

template <typename R, typename From, typename To>
void convert(const ConvertArgs& args, Range elements) {
  const auto* from = static_cast<const From*>(args.x);
  auto* to = static_cast<To*>(args.y);
  for (int64_t i = elements.begin; i < elements.end; i += R::kWidth)
    store(load(R::kFloats, from + i), R::kFloats, to + i);
}

Launch bind_convert(const Context& context, const Convert& op) {
  const Tensor& y = context.b.program.tensors[op.y];
  const ConvertArgs args{context.b.at(op.x), context.b.at(op.y)};
  const auto kernel = with_rows(context, y.shape.elements(), [&]<typename R>(R) {
    return y.type == DataType::kF32 ? convert<R, typename R::Type, float>
                                    : convert<R, float, typename R::Type>;
  });
  return [cast = context.over_elements(y.shape.elements(), args, kernel), args, bytes = y.bytes(),
          &workers = context.workers] {
    cast();
    workers.note_write(args.y, bytes);
  };
}

}  // namespace
}  // namespace trainbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainbench::cpu {

TRAINBENCH_DISPATCH(Convert, bind_convert)

Launch bind(const Context& context, const Zero& op) {
  return [y = context.b.at(op.y), bytes = context.b.program.tensors[op.y].bytes()] {
    std::memset(y, 0, bytes);
  };
}

}  // namespace trainbench::cpu
#endif
