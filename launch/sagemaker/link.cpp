#include "launch/sagemaker/link.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <system_error>

#include "base/error.h"

namespace trainbench {
namespace {

constexpr size_t kLongestLine = 4096;

int new_socket(int flags = 0) { return ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | flags, 0); }

void set_option(int socket, int level, int name, auto value) {
  ::setsockopt(socket, level, name, &value, sizeof value);
}

std::optional<sockaddr_in> address_of(const std::string& host, int port) {
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
    return std::nullopt;
  }
  sockaddr_in address{};
  std::memcpy(&address, found->ai_addr, sizeof address);
  ::freeaddrinfo(found);
  return address;
}

}  // namespace

Link::Link(int socket) : socket_(socket) {
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 9);
  set_option(socket, SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_sec = 2});  // This limits connect too.
}

Link Link::listen(int port) {
  Link link(new_socket(SOCK_NONBLOCK));
  set_option(link.socket_.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  const sockaddr_in any{.sin_family = AF_INET, .sin_port = htons(port)};
  if (::bind(link.socket_.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any) != 0 ||
      ::listen(link.socket_.get(), SOMAXCONN) != 0) {
    throw RunError("host_lost", "cannot listen for the other hosts on port {}: {}", port,
                   std::generic_category().message(errno));
  }
  return link;
}

std::optional<Link> Link::connect(const std::string& host, int port, std::string& why) {
  const std::optional<sockaddr_in> address = address_of(host, port);
  why = "its name does not resolve";
  if (!address) return std::nullopt;
  Link link(new_socket());
  if (::connect(link.socket_.get(), reinterpret_cast<const sockaddr*>(&*address),
                sizeof *address) == 0) {
    return link;
  }
  why = fmt::format("port {}: {}", port,
                    std::generic_category().message(errno == EINPROGRESS ? ETIMEDOUT : errno));
  return std::nullopt;
}

bool Link::resolves(const std::string& host) { return address_of(host, 0).has_value(); }

std::optional<Link> Link::accept() const {
  const int socket = ::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC);
  if (socket < 0) return std::nullopt;
  return Link(socket);
}

void Link::send(const std::string& line) const {
  const std::string text = line + "\n";
  ::send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL);
}

std::optional<std::string> Link::receive() {
  while (true) {
    if (const size_t end = received_.find('\n'); end != std::string::npos) {
      std::string line = received_.substr(0, end);
      received_.erase(0, end + 1);
      return line;
    }
    std::array<char, kLongestLine> buffer{};
    const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return std::nullopt;
    is_closed_ = count <= 0 || received_.size() > kLongestLine;
    if (is_closed_) return std::nullopt;
    received_.append(buffer.data(), count);
  }
}

}  // namespace trainbench
