// A child that shares this process's output and runs while it does other things.
#pragma once

#include <sys/types.h>

#include <optional>

#include "base/text/text.h"

namespace trainbench {

// Needs a Supervisor, which adopts the child's orphans.
class Background {
 public:
  // Throws InputError if the program cannot be started.
  explicit Background(const Strings& words);
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  // Kills every process below this one.
  ~Background();

  // Once it has ended; 128 + the signal, if one ended it.
  std::optional<int> status();

 private:
  pid_t child_ = 0;
  std::optional<int> status_;
};

// Signals the descendants that run this same program, and returns false if there are none; signal
// 0 only asks that. mpirun would follow SIGTERM with SIGKILL too soon for a checkpoint.
bool signal_ranks(int signal);

}  // namespace trainbench
