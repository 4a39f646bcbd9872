#include "kernels/ceilings.h"

#include "base/clock.h"

namespace trainbench {
namespace {

// The work of the program's one op, over its best time.
Cost rates_of(Backend& backend, const Program& program, Tuning tuning) {
  std::vector<Buffer> buffers;
  Binding binding{program};
  for (const Tensor& tensor : program.tensors) {
    binding.addresses.push_back(buffers.emplace_back(backend.allocate(tensor.bytes())).get());
  }
  const Launch launch = backend.bind(binding, tuning).front();
  constexpr int kRepeats = 4;  // Hides the wait for the first launch.
  double best = 0;
  for (int round = 0; round < 6; ++round) {
    backend.synchronize();
    const double start = now_seconds();
    for (int i = 0; i < kRepeats; ++i) launch();
    backend.synchronize();
    best = std::max(best, kRepeats / (now_seconds() - start));
  }
  const Cost work = cost(program, program.ops.front());
  return {work.flops * best, work.bytes * best};
}

}  // namespace

Ceilings measure_ceilings(Backend& backend, DataType type) {
  const int64_t buffer_bytes = std::clamp<int64_t>(backend.free_bytes() / 16, 1 << 20, 512 << 20);
  Program pass;
  const TensorId x = pass.add({{.n = buffer_bytes / size_of(type) / 256, .c = 256}, type});
  pass.ops = {Activate{.first = {x}, .relu = true, .y = x}};
  Ceilings ceilings{rates_of(backend, pass, Tuning::kOff).bytes, backend.peak_flops()};
  if (ceilings.flops_per_second > 0) return ceilings;

  const int64_t side = std::min<int64_t>(round_up(buffer_bytes >> 16, 32), 4096);
  const ConvShape shape{{.n = 2 * side, .c = side}, side};
  Program product;
  product.ops = {Conv{shape, product.add({shape.input, type}), product.add({shape.weights(), type}),
                      product.add({shape.output(), type})}};
  ceilings.flops_per_second = rates_of(backend, product, Tuning::kOn).flops;
  return ceilings;
}

}  // namespace trainbench
