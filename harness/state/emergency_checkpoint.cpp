#include "harness/state/emergency_checkpoint.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/liveness.h"
#include "base/text/console.h"

namespace trainbench {
namespace {

bool is_asked() { return pulse().rescue == Rescue::kAsked; }

// The watchdog ends the process.
[[noreturn]] void stop() {
  pulse().rescue = Rescue::kIdle;
  while (true) ::pause();
}

}  // namespace

Rescuer::Rescuer(const Checkpoints& checkpoints, const ModelMemory& memory)
    : checkpoints_(checkpoints), memory_(memory) {
  pulse().rescue = Rescue::kOffered;
}

Rescuer::~Rescuer() { pulse().rescue = Rescue::kIdle; }

void Rescuer::before_step(const Progress& progress, int64_t own_images, bool is_observed) {
  const bool stops = is_asked();
  if (!stops && !is_observed) return;  // Reading a GPU's state would wait for it.
  progress_ = progress;
  own_images_ = own_images;
  start_ = StepStart::of(memory_);
  if (stops) save_and_stop();
}

void Rescuer::before_op(const Program& program, size_t index) {
  if (index <= program.update_begin && is_asked()) save_and_stop();
}

void Rescuer::stop_if_asked() {
  if (is_asked()) stop();
}

void Rescuer::save_and_stop() {
  progress_.epoch += Score::of(start_.state, own_images_);
  try {
    if (checkpoints_.write(memory_, progress_, start_))
      print_diagnostic("note", fmt::format("wrote the checkpoint of step {}", progress_.steps));
  } catch (const std::exception& error) {
    print_diagnostic("error", error.what());
  }
  stop();
}

}  // namespace trainbench
