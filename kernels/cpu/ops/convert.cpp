// Casts between fp32 and bf16, and clearing.
#include "kernels/cpu/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainbench::cpu::HWY_NAMESPACE {
namespace {

template <typename R, typename From, typename To>
void convert(Range elements, const void* x, void* y) {
  const auto* from = static_cast<const From*>(x);
  auto* to = static_cast<To*>(y);
  for (int64_t i = elements.begin; i < elements.end; i += R::kWidth)
    store(load(R::kFloats, from + i), R::kFloats, to + i);
}

Launch bind_convert(const Context& context, const Convert& op) {
  const Tensor& y = context.b.program.tensors[op.y];
  const auto kernel = with_rows(context, y.shape.elements(), [&]<typename R>(R) {
    return y.type == DataType::kF32 ? convert<R, typename R::Type, float>
                                    : convert<R, float, typename R::Type>;
  });
  void* const to = context.b.at(op.y);
  return [cast = context.over_elements(y.shape.elements(), kernel, context.b.at(op.x), to), to,
          bytes = y.bytes(), &workers = context.workers] {
    cast();
    workers.note_write(to, bytes);
  };
}

}  // namespace
}  // namespace trainbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TRAINBENCH_DISPATCH(Convert, bind_convert)

#if HWY_ONCE
namespace trainbench::cpu {

Launch bind(const Context& context, const Zero& op) {
  return [y = context.b.at(op.y), bytes = context.b.program.tensors[op.y].bytes()] {
    std::memset(y, 0, bytes);
  };
}

}  // namespace trainbench::cpu
#endif
