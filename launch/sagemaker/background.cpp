#include "launch/sagemaker/background.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/system/files.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;

std::vector<pid_t> descendants() {
  std::multimap<pid_t, pid_t> children;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc", ignored)) {
    const auto process = parse_integer(entry.path().filename().string());
    if (!process) continue;
    try {
      // "ID (NAME) STATE PARENT ...", where the name may hold anything.
      const std::string line = read_file(entry.path() / "stat", 4096);
      const Strings fields = split(line.substr(line.rfind(')') + 1), ' ');
      if (fields.size() > 2) children.emplace(parse_integer(fields[2]).value_or(0), *process);
    } catch (const InputError&) {
      continue;  // It has just ended.
    }
  }
  std::vector<pid_t> found{::getpid()};
  for (size_t i = 0; i < found.size(); ++i) {
    for (auto [child, end] = children.equal_range(found[i]); child != end; ++child) {
      found.push_back(child->second);
    }
  }
  found.erase(found.begin());
  return found;
}

std::vector<pid_t> ranks() {
  std::vector<pid_t> found = descendants();
  std::erase_if(found, [](pid_t process) {
    std::error_code ignored;
    return !fs::equivalent(fmt::format("/proc/{}/exe", process), "/proc/self/exe", ignored);
  });
  return found;
}

}  // namespace

Background::Background(Strings words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  // In a session of its own, it hears of Ctrl-C only through us.
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  const int error =
      posix_spawnp(&child_, pointers[0], nullptr, &attributes, pointers.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) {
    throw InputError("cannot start {}: {}", words[0], std::generic_category().message(error));
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory.
Background::~Background() {
  for (const pid_t process : descendants()) ::kill(process, SIGKILL);
  if (!status_) ::waitpid(child_, nullptr, 0);
}

std::optional<int> Background::status() {
  int status = 0;
  // Any child: as a container's first process, we must reap the orphans too.
  for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG)) > 0;) {
    if (ended == child_)
      status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return status_;
}

bool terminate_ranks() {
  const std::vector<pid_t> found = ranks();
  for (const pid_t rank : found) ::kill(rank, SIGTERM);
  return !found.empty();
}

bool has_ranks() { return !ranks().empty(); }

}  // namespace trainbench
