// The process between a Supervisor and its child. It adopts every orphan of that one launch, which
// is how it knows the whole tree, and it outlives a supervisor that is killed.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <map>

#include "base/system/process.h"

namespace trainbench {

// Cuts the grace short. Not a second SIGTERM: a scheduler sends one to every process of a job.
inline constexpr int kHurrySignal = SIGUSR1;

struct ReaperReport {
  Exit exit;
  int error = 0;  // Why the program could not be started, as in errno.
};

// Starts `child` in a session of its own, so that one signal reaches a whole pipeline and Ctrl-C
// only us. Without a log it shares our standard streams. Returns an error as in errno, or 0.
int spawn(const Invocation& launch, int log_flags, const sigset_t& mask, pid_t& child);

// What waitpid gave, as a shell shows it: 128 + the signal, if one ended the process.
int exit_status(int wait_status);

// Every process in /proc.
std::map<pid_t, std::vector<pid_t>> children_by_parent();
// Parents come before their children.
std::vector<pid_t> descendants_of(pid_t process);

// Waits up to `seconds` for one of the blocked signals; true if one came that is not SIGCHLD.
bool await_signal(const sigset_t& watched, double seconds);

// To be called just after fork(), with `watched` blocked. Runs the launch with the signal mask
// `mask`, writes its ReaperReport to `channel`, and exits.
[[noreturn]] void reap(const Invocation& launch, pid_t parent, const sigset_t& watched,
                       const sigset_t& mask, int channel) noexcept;

}  // namespace trainbench
