#include "harness/framework/worker.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/liveness.h"
#include "base/system/reaper.h"

namespace trainbench {

Worker::Worker(const std::string& python, const std::string& framework) : python_(python) {
  std::array<int, 2> sockets{-1, -1};
  std::array<int, 2> pipe{-1, -1};
  const bool has_both = ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) == 0 &&
                        ::pipe2(pipe.data(), O_CLOEXEC) == 0;
  channel_.emplace(sockets[0]);
  lifeline_.emplace(pipe[1]);
  const FileDescriptor its_channel(sockets[1]);
  const FileDescriptor its_lifeline(pipe[0]);
  if (!has_both) fail_to("start", python, errno);
  ::fcntl(its_channel.get(), F_SETFD, 0);
  ::fcntl(its_lifeline.get(), F_SETFD, 0);
  sigset_t unblocked;
  sigemptyset(&unblocked);
  const Invocation launch{.words = {python, engines_folder() / "worker.py", framework,
                                    std::to_string(its_channel.get())},
                          .prints_to_error = true};
  if (const int error = spawn(launch, 0, unblocked, child_)) fail_to("start", python, error);
  // When our end of the pipe closes, the kernel kills the worker's group, even one that hangs.
  ::fcntl(its_lifeline.get(), F_SETOWN, -child_);
  ::fcntl(its_lifeline.get(), F_SETSIG, SIGKILL);
  ::fcntl(its_lifeline.get(), F_SETFL, O_ASYNC);
}

Worker::~Worker() {
  if (child_ > 0) end();
}

// Returns its exit status.
int Worker::end() {
  int status = 0;
  ::kill(-child_, SIGKILL);
  ::waitpid(std::exchange(child_, 0), &status, 0);
  return exit_status(status);
}

// A worker that has stopped listening has left its reason to be read.
void Worker::send(std::span<const std::byte> data) const {
  while (!data.empty()) {
    const ssize_t sent = ::send(channel_->get(), data.data(), data.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    data = data.subspan(std::max<ssize_t>(sent, 0));
  }
}

void Worker::read_more() {
  std::array<char, 1 << 16> piece;  // NOLINT(*-member-init): clearing it would cost every step.
  const ssize_t count = ::recv(channel_->get(), piece.data(), piece.size(), 0);
  unread_.append(piece.data(), std::max<ssize_t>(count, 0));
  if (count > 0 || (count < 0 && errno == EINTR)) return;
  // Its socket closes a moment before it has a status, and a wrapper script's comes later still.
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  const int status = child_ > 0 ? end() : 0;
  throw RunError("framework_died", "{} {} during {}{}", python_,
                 status > 128 ? fmt::format("was ended by signal {}", status - 128)
                              : fmt::format("exited with status {}", status),
                 liveness().activity.load(),
                 status == 128 + SIGKILL ? "; it may have run out of memory" : "");
}

JsonOut Worker::ask(const char* request, JsonOut fields, std::span<const std::byte> data) {
  fields["request"] = request;
  const std::string line = json_text(fields, -1) + "\n";
  send(std::as_bytes(std::span(line)));
  send(data);
  while (unread_.find('\n') == std::string::npos) read_more();
  const size_t length = unread_.find('\n');
  JsonOut reply = JsonOut::parse(unread_.substr(0, length));
  unread_.erase(0, length + 1);
  liveness().tick();
  if (!reply.contains("error")) return reply;
  const std::string message = printable(reply.value("error", ""));
  if (reply.at("code") == kBadInput) throw InputError("{}", message);
  throw RunError(reply.value("code", ""), "{}", message);
}

void Worker::receive(std::span<std::byte> data) {
  while (unread_.size() < data.size()) read_more();
  std::memcpy(data.data(), unread_.data(), data.size());
  unread_.erase(0, data.size());
}

}  // namespace trainbench
