#include "launch/sagemaker/background.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/error.h"
#include "base/system/reaper.h"

namespace trainbench {

Background::Background(const Strings& words) {
  sigset_t none;
  sigemptyset(&none);
  if (const int error = spawn({.words = words}, 0, none, child_)) {
    throw InputError("cannot start {}: {}", words[0], std::generic_category().message(error));
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory.
Background::~Background() {
  for (const pid_t process : descendants_of(::getpid())) ::kill(process, SIGKILL);
  if (!status_) ::waitpid(child_, nullptr, 0);
}

std::optional<int> Background::status() {
  int status = 0;
  // Any child: as a container's first process, we must reap the orphans too.
  for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG)) > 0;) {
    if (ended == child_) status_ = exit_status(status);
  }
  return status_;
}

bool signal_ranks(int signal) {
  bool has_ranks = false;
  for (const pid_t process : descendants_of(::getpid())) {
    std::error_code ignored;
    const std::string program = fmt::format("/proc/{}/exe", process);
    if (!std::filesystem::equivalent(program, "/proc/self/exe", ignored)) continue;
    ::kill(process, signal);
    has_ranks = true;
  }
  return has_ranks;
}

}  // namespace trainbench
