#include "launch/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <system_error>

#include "base/error.h"
#include "results/text.h"

namespace trainbench {
namespace {

constexpr double kGraceSeconds = 10;

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::vector<char*> pointers_to(Strings& texts) {
  std::vector<char*> pointers;
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

Strings environment_with(const Fields& additions) {
  Strings entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!additions.contains(text.substr(0, text.find('=')))) entries.emplace_back(text);
  }
  for (const auto& [name, value] : additions) entries.push_back(name + "=" + value.text());
  return entries;
}

// The child leads a session of its own: one signal reaches all that it starts, and Ctrl-C only us.
pid_t spawn(const Launch& launch, const sigset_t& mask) {
  Strings words = launch.words;
  Strings environment = environment_with(launch.environment);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, launch.log.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0666);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  if (!launch.output.empty()) {
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, launch.output.c_str(),
                                     O_WRONLY | O_CREAT | O_TRUNC, 0666);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &mask);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0].c_str(), &files, &attributes,
                                 pointers_to(words).data(), pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    throw InputError("cannot start {} with the log {}: {}", quote(words[0]), launch.log.string(),
                     std::generic_category().message(error));
  }
  return child;
}

bool reap(pid_t child, int options, Exit& exit) {
  int status = 0;
  if (::waitpid(child, &status, options) != child) return false;
  exit.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  return true;
}

}  // namespace

Strings in_shell(const std::string& command) {
  if (::access("/bin/bash", X_OK) != 0) return {"/bin/sh", "-c", command};
  // Without pipefail, `benchmark | tee log` would hide the benchmark's exit status.
  return {"/bin/bash", "-o", "pipefail", "-c", command};
}

Supervisor::Supervisor() {
  std::signal(SIGCHLD, SIG_DFL);  // If it was inherited as ignored, exit statuses would be lost.
  // Orphans become ours to reap: in a container, nothing else may do it.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  sigemptyset(&watched_);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM}) sigaddset(&watched_, signal);
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&watched_, SIGHUP);  // Ignored means nohup.
  ::sigprocmask(SIG_BLOCK, &watched_, &previous_);
}

Supervisor::~Supervisor() {
  interrupted();  // A signal left pending would end the process before it could report.
  ::sigprocmask(SIG_SETMASK, &previous_, nullptr);
}

bool Supervisor::wait(double seconds) {
  const double bounded = std::clamp(seconds, 0.0, 3600.0);
  const timespec duration{.tv_sec = static_cast<time_t>(bounded),
                          .tv_nsec = static_cast<long>(1e9 * std::fmod(bounded, 1))};
  const int signal = ::sigtimedwait(&watched_, nullptr, &duration);
  const bool stop = signal > 0 && signal != SIGCHLD;
  interrupted_ = interrupted_ || stop;
  return stop;
}

bool Supervisor::interrupted() {
  // Each of the four watched signals can be pending once.
  for (int i = 0; i < 4; ++i) wait(0);
  return interrupted_;
}

Exit Supervisor::run(const Launch& launch) {
  const double start = steady_seconds();
  const double deadline = start + launch.timeout_seconds.value_or(INFINITY);
  const pid_t child = spawn(launch, previous_);
  Exit exit;
  bool reaped = false;
  while (!reaped && !exit.interrupted && !exit.timed_out) {
    exit.interrupted = wait(deadline - steady_seconds());
    reaped = reap(child, WNOHANG, exit);
    exit.timed_out = !reaped && steady_seconds() >= deadline;
  }
  if (exit.interrupted || exit.timed_out) {
    ::kill(-child, SIGTERM);
    // The shell may go at once, while the job under it is still cleaning up.
    const double last_moment = steady_seconds() + kGraceSeconds;
    while (::kill(-child, 0) == 0 && steady_seconds() < last_moment && !wait(0.02)) {
      reaped = reaped || reap(child, WNOHANG, exit);
      while (reaped && ::waitpid(-child, nullptr, WNOHANG) > 0) {
      }
    }
    ::kill(-child, SIGKILL);
    if (!reaped) reap(child, 0, exit);
  }
  exit.seconds = steady_seconds() - start;
  return exit;
}

}  // namespace trainbench
