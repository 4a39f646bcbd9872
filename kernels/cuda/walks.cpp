#include "kernels/cuda/walks.h"

#include <algorithm>
#include <limits>

namespace trainbench::cuda {
namespace {

// In ops. Whatever lies further off has left nothing in L2.
constexpr int kFurthestNeighbour = 4;
constexpr int kWalkRounds = 3;
// A smaller gain may be noise, and would change the order of sums for nothing.
constexpr double kLeastWalkGain = 0.01;

bool can_reverse(const Op& op) {
  if (const auto* norm = std::get_if<NormFromBatch>(&op)) return norm->sum == kNone;
  return std::holds_alternative<Activate>(op) || std::holds_alternative<ActivatePool>(op) ||
         std::holds_alternative<ActivationBackward>(op) || std::holds_alternative<NormGradient>(op);
}

// The loss would add to the step's totals, and a capture must not end with the side stream astray.
bool can_run_out_of_turn(const Program& program, const Op& op) {
  const auto* gradient = std::get_if<ConvWeightGradient>(&op);
  return (gradient == nullptr || !gradient->on_side_stream) &&
         !std::holds_alternative<JoinSideStream>(op) &&
         std::ranges::count(operands(op), program.state) == 0;
}

// The nearest op in that direction that shares an activation with this one, or else `index`.
int neighbour_of(const Program& program, int index, int direction) {
  std::vector<TensorId> own = operands(program.ops[index]);
  std::erase_if(own, [&](TensorId id) { return program.tensors[id].shape.pixels() == 1; });
  for (int distance = 1; distance <= kFurthestNeighbour; ++distance) {
    const int other = index + (direction * distance);
    if (other < 0 || other >= std::ssize(program.ops)) break;
    if (!can_run_out_of_turn(program, program.ops[other])) continue;
    const std::vector<TensorId> theirs = operands(program.ops[other]);
    if (std::ranges::find_first_of(own, theirs) != own.end()) return other;
  }
  return index;
}

// Times op `index` both ways, between its producer and its consumer: alone it would see neither
// what the one leaves in L2 nor what the other finds there.
bool is_reverse_faster(Backend& backend, const Program& program,
                       const std::vector<Launch>& launches, int index, const Launch& reversed) {
  const int first = neighbour_of(program, index, -1);
  const int last = neighbour_of(program, index, 1);
  const auto run_with = [&](const Launch& own) {
    for (int other = first; other <= last; ++other) {
      if (can_run_out_of_turn(program, program.ops[other]))
        (other == index ? own : launches[other])();
    }
  };
  run_with(reversed);
  const std::array replays = {backend.capture([&] { run_with(launches[index]); }),
                              backend.capture([&] { run_with(reversed); })};
  for (int turn = 0; turn < 2 * kWalkRounds; ++turn) {
    backend.stamp(Lane::kCompute, "tuning");
    replays.at(turn % 2)();
    backend.stamp(Lane::kCompute, nullptr);
  }
  const std::vector<double> stamps = backend.take_stamps();
  std::array<double, 2> best{};
  best.fill(std::numeric_limits<double>::infinity());
  for (int turn = 0; turn < 2 * kWalkRounds; ++turn)
    best.at(turn % 2) = std::min(best.at(turn % 2), stamps[(2 * turn) + 1] - stamps[2 * turn]);
  return best[1] < (1 - kLeastWalkGain) * best[0];
}

}  // namespace

std::vector<Launch> Walks::bind(const Program& program, Tuning tuning, const BindOp& bind_op) {
  std::vector<Launch> launches;
  launches.reserve(program.ops.size());
  for (const Op& op : program.ops) launches.push_back(bind_op(op, Walk::kForward));

  std::map<std::string, std::string>& chosen = backend_.choices().engines;
  std::vector<bool> is_reversed(launches.size());
  for (int index = 0; index < std::ssize(launches); ++index) {
    const Op& op = program.ops[index];
    if (!can_reverse(op)) continue;
    const int producer = neighbour_of(program, index, -1);
    std::string key = walk_key(program, op);
    if (producer != index) {
      key += (is_reversed[producer] ? " after reversed " : " after ") +
             describe(program, program.ops[producer]);
    }
    const Launch reversed = bind_op(op, Walk::kReverse);
    // Tensors that stay in L2 whole are found there either way.
    const bool matters =
        producer != index && 2 * cost(program, op).bytes > static_cast<double>(l2_bytes_);
    if (tuning == Tuning::kOn && matters && !chosen.contains(key) && timed_.insert(key).second &&
        is_reverse_faster(backend_, program, launches, index, reversed)) {
      chosen[key] = kReverseWalk;
    }
    is_reversed[index] = chosen.contains(key) && chosen.at(key) == kReverseWalk;
    if (is_reversed[index]) launches[index] = reversed;
  }
  return launches;
}

}  // namespace trainbench::cuda
