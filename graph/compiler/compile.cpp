#include "graph/compiler/compile.h"

#include <algorithm>

#include "graph/compiler/lowering.h"
#include "graph/compiler/memory_plan.h"

namespace trainbench {
namespace {

bool reduces_in_16bit(const Lowering& l) { return l.is_16bit() && l.options.allreduce_16bit; }

// A 16-bit sum over ranks could overflow at a loss scale that has grown with them. So the growth is
// taken out before the sum, and put back after it.
float sum_headroom(const Lowering& l) {
  return l.options.type == DataType::kF16 ? l.options.first_loss_scale / kBaseLossScale : 1;
}

void convert(Lowering& l, Region from, Region to, int64_t begin, int64_t end, float factor = 1) {
  if (end > begin && (from != to || factor != 1))
    l.emit(Convert{l.range(from, begin, end), l.range(to, begin, end), factor});
}

void lower_empty_backward(Lowering& l) {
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
    convert(l, Region::kGradients16Bit, Region::kGradients, 0, count, sum_headroom(l));
  // After the allreduce, so that every rank skips the same steps.
  if (scales_loss) l.emit(CheckOverflow{whole(Region::kGradients), l.program.state});
  Update update{l.options.optimizer, whole(Region::kWeights), whole(Region::kGradients),
                l.program.controls,  l.program.state,         whole(Region::kMoment)};
  if (update.optimizer.kind == OptimizerKind::kAdadelta) {
    update.second_moment = whole(Region::kSecondMoment);
  }
  if (l.is_16bit()) update.weights_16bit = whole(Region::kWeights16Bit);
  l.emit(update);
  if (scales_loss) l.emit(AdjustLossScale{l.program.state});
}

void place_tensors(Program& program) {
  std::vector<LiveRange> ranges(program.tensors.size());
  for (size_t index = 0; index < program.ops.size(); ++index) {
    Accesses all = accesses(program.ops[index]);
    all.reads.insert(all.reads.end(), all.writes.begin(), all.writes.end());
    for (const TensorId id : all.reads) {
      if (program.tensors[id].region != Region::kArena) continue;
      if (ranges[id].bytes == 0) ranges[id] = {program.tensors[id].bytes(), index, index};
      ranges[id].last = index;
    }
  }
  const std::vector<int64_t> offsets = plan_memory(ranges, kTensorAlignment);
  for (size_t id = 0; id < offsets.size(); ++id) {
    Tensor& tensor = program.tensors[id];
    if (tensor.region == Region::kArena) tensor.offset_bytes = offsets[id];
    int64_t& size = program.region_bytes.at(static_cast<size_t>(tensor.region));
    size = std::max(size, round_up(tensor.offset_bytes + tensor.bytes(), kTensorAlignment));
  }
}

}  // namespace

void lower_bucket(Lowering& lowering) {
  const auto [begin, matrices_end, end] =
      lowering.layout.buckets()[lowering.program.buckets.size()];
  Region summed = Region::kGradients;
  if (reduces_in_16bit(lowering)) {
    summed = Region::kGradients16Bit;
    convert(lowering, summed, summed, begin, matrices_end, 1 / sum_headroom(lowering));
    convert(lowering, Region::kGradients, summed, matrices_end, end, 1 / sum_headroom(lowering));
  } else if (lowering.is_16bit()) {
    convert(lowering, Region::kGradients16Bit, summed, begin, matrices_end);
  }
  lowering.program.buckets.push_back(
      {lowering.range(summed, begin, end), lowering.program.ops.size()});
}

Program compile(const Network& network, const ParameterLayout& layout,
                const CompileOptions& options) {
  Lowering l{network, layout, options, fuse(network, options.schedule.fusion, options.training),
             std::vector<Lowered>(network.size())};
  Program& program = l.program;
  program.has_fixed_weights = options.has_fixed_weights;
  program.controls = program.add({{.c = sizeof(StepControls)}, DataType::kU8, Region::kInput});
  program.state = program.add({{.c = sizeof(StepState)}, DataType::kU8, Region::kState});
  // Whole buffers are copied to and from the host, so every program has room for them.
  l.range(Region::kWeights, 0, layout.trained_elements());
  l.range(Region::kStatistics, 0, layout.statistics_elements());
  if (l.is_16bit()) l.range(Region::kWeights16Bit, 0, layout.trained_elements());

  const TensorId d_logits = options.batch > 0 ? lower_forward(l) : kNone;
  program.backward_begin = program.ops.size();
  if (options.training && options.batch > 0) lower_backward(l, d_logits);
  if (options.training && options.batch == 0) lower_empty_backward(l);
  program.update_begin = program.ops.size();
  if (options.training) lower_update(l);
  place_tensors(program);
  return std::move(program);
}

}  // namespace trainbench
