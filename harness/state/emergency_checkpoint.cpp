#include "harness/state/emergency_checkpoint.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/liveness.h"
#include "base/text/console.h"

namespace trainbench {
namespace {

bool is_asked() { return liveness().checkpoint_request == CheckpointRequest::kAsked; }

// The watchdog ends the process.
[[noreturn]] void stop() {
  liveness().checkpoint_request = CheckpointRequest::kIdle;
  while (true) ::pause();
}

}  // namespace

EmergencyCheckpoint::EmergencyCheckpoint(const Checkpoints& checkpoints, const ModelMemory& memory)
    : checkpoints_(checkpoints), memory_(memory) {
  liveness().checkpoint_request = CheckpointRequest::kOffered;
}

EmergencyCheckpoint::~EmergencyCheckpoint() {
  liveness().checkpoint_request = CheckpointRequest::kIdle;
}

void EmergencyCheckpoint::before_step(const Progress& progress, int64_t own_images,
                                      bool is_observed) {
  const bool stops = is_asked();
  if (!stops && !is_observed) return;  // Reading a GPU's state would wait for it.
  progress_ = progress;
  own_images_ = own_images;
  start_ = StepStart::of(memory_);
  if (stops) save_and_stop();
}

void EmergencyCheckpoint::before_op(const Program& program, size_t index) {
  if (index <= program.update_begin && is_asked()) save_and_stop();
}

void EmergencyCheckpoint::stop_if_asked() {
  if (is_asked()) stop();
}

void EmergencyCheckpoint::save_and_stop() {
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
