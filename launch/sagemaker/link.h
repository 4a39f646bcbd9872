// Lines of text over TCP, between the hosts of a training job.
#pragma once

#include <optional>
#include <string>

#include "base/system/files.h"

namespace trainbench {

// No call blocks for more than a moment, so that the caller can watch the clock and its signals.
class Link {
 public:
  // Throws RunError if the port is taken.
  static Link listen(int port);
  // Nothing while the name does not resolve or the host does not answer; `why` then says which.
  static std::optional<Link> connect(const std::string& host, int port, std::string& why);
  static bool resolves(const std::string& host);

  [[nodiscard]] std::optional<Link> accept() const;
  // A failure shows in is_closed(), after the next receive().
  void send(const std::string& line) const;
  std::optional<std::string> receive();
  // Whether the other end has gone, or been silent to TCP's probes for two minutes.
  [[nodiscard]] bool is_closed() const { return is_closed_; }

 private:
  explicit Link(int socket);

  FileDescriptor socket_;
  std::string received_;
  bool is_closed_ = false;
};

}  // namespace trainbench
