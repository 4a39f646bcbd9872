#include "kernels/cpu/conv/weight_gradient.h"

#include <utility>

#include "kernels/cpu/bfloat16.h"

namespace trainbench::cpu {
namespace {

// Each slice costs a copy, so there are few. Those of a thread's share shrink, so that the last are
// small enough for a quicker thread to even things out.
std::vector<Range> cut_slices(int64_t terms, int64_t most, int64_t threads) {
  if (most < 2 * threads) return cut(terms, most, 1);
  std::vector<Range> slices;
  for (Range rest : cut(terms, threads, 1)) {
    for (int64_t more = std::min<int64_t>(most / threads, 3) - 1; more > 0; --more) {
      slices.push_back({rest.begin, rest.begin + (rest.size() * 7 / 10)});
      rest.begin = slices.back().end;
    }
    slices.push_back(rest);
  }
  return slices;
}

}  // namespace

WeightGradientTasks::WeightGradientTasks(const ConvCall& call, Workers& workers, Sizes sizes)
    : call_(call), workers_(workers), sizes_(std::move(sizes)) {
  // Whole pages, so that one core's prefetching never takes another's lines.
  sizes_.scratch_floats = round_up(sizes_.scratch_floats, 1024);
  const int64_t threads = workers.threads();
  const int64_t wanted = threads == 1 ? 1 : divide_up(8 * threads, blocks());
  slices_ = cut_slices(sizes_.terms, std::min(wanted, divide_up(sizes_.terms, sizes_.fewest_terms)),
                       threads);
  const int64_t copies = slices_.size() > 1 ? std::ssize(slices_) : 0;
  workers.reserve(((threads * sizes_.scratch_floats) + (copies * call.shape.weights().elements())) *
                  size_of(DataType::kF32));
}

WeightGradientTasks::Task WeightGradientTasks::task(int64_t index, int thread) const {
  const int64_t slice = index / blocks();
  const int64_t block = index % blocks();
  const bool is_whole = slices_.size() == 1;
  return {sizes_.outputs[block / std::ssize(sizes_.columns)],
          sizes_.columns[block % std::ssize(sizes_.columns)],
          slices_[slice],
          is_whole ? call_.w : copy(slice),
          is_whole ? call_.type : DataType::kF32,
          workers_.scratch<float>() + (thread * sizes_.scratch_floats)};
}

float* WeightGradientTasks::copy(int64_t slice) const {
  return workers_.scratch<float>() + (workers_.threads() * sizes_.scratch_floats) +
         (slice * call_.shape.weights().elements());
}

void WeightGradientTasks::add_copies() const {
  constexpr int64_t kPiece = 2048;  // Its sums stay in the first-level cache.
  const int64_t count = call_.shape.weights().elements();
  const auto add_piece = [&](int64_t first, int64_t length) {
    float* sums = copy(0) + first;
    for (int64_t slice = 1; slice < std::ssize(slices_); ++slice) {
      std::transform(sums, sums + length, copy(slice) + first, sums, std::plus());
    }
    if (call_.type == DataType::kF32) {
      std::copy_n(sums, length, static_cast<float*>(call_.w) + first);
    } else {
      std::transform(sums, sums + length, static_cast<BFloat16*>(call_.w) + first,
                     [](float sum) { return BFloat16(sum); });
    }
  };
  workers_.split(workers_.parts_for(std::ssize(slices_) * count), count, [&](int, Range own) {
    for (int64_t first = own.begin; first < own.end; first += kPiece)
      add_piece(first, std::min(kPiece, own.end - first));
  });
}

}  // namespace trainbench::cpu
