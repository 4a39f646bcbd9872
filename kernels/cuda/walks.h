// Chooses the direction in which each of our own kernels walks its pixels.
//
// A tensor larger than L2 leaves there only the end that was touched last. A kernel that starts at
// that end reads it for nothing, and leaves the other end for the next. cuDNN does not say which
// way its kernels go, so both ways are timed.
#pragma once

#include <set>

#include "graph/compiler/cost.h"
#include "kernels/backend.h"
#include "kernels/cuda/queue.h"

namespace trainbench::cuda {

// An op is reversed if the back end's choices hold this under its key, and otherwise goes forward.
constexpr const char* kReverseWalk = "reverse";

// A key goes on to name the op's producer, if it has one nearby.
inline std::string walk_key(const Program& program, const Op& op) {
  return "walk " + describe(program, op);
}

class Walks {
 public:
  using BindOp = std::function<Launch(const Op&, Walk)>;

  // `backend` captures and times, and holds the choices.
  Walks(Backend& backend, int64_t l2_bytes) : backend_(backend), l2_bytes_(l2_bytes) {}

  // One launch for each op. Tuning runs ops out of turn, but none that touches the step's state.
  std::vector<Launch> bind(const Program& program, Tuning tuning, const BindOp& bind_op);

 private:
  Backend& backend_;
  int64_t l2_bytes_;
  std::set<std::string> timed_;
};

}  // namespace trainbench::cuda
