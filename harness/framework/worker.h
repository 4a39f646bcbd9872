// A Python process that runs engines/worker.py, and the requests to it.
#pragma once

#include <sys/types.h>

#include <span>

#include "base/formats/json.h"
#include "base/system/files.h"
#include "base/text/text.h"

namespace trainbench {

class Worker {
 public:
  // Throws InputError if `python` cannot be started. The worker, and all that it starts, ends with
  // this object or with this process, however that dies.
  Worker(const std::string& python, const std::string& framework);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Sends the request and then `data`, and returns the reply. Throws the error that the worker
  // reports, or RunError if it has died.
  JsonOut ask(const char* request, JsonOut fields, std::span<const std::byte> data = {});
  // The bytes that the last reply announced.
  void receive(std::span<std::byte> data);

 private:
  void send(std::span<const std::byte> data) const;
  void read_more();
  int end();

  std::string python_;
  std::optional<FileDescriptor> channel_;
  std::optional<FileDescriptor> lifeline_;
  pid_t child_ = 0;
  std::string unread_;
};

}  // namespace trainbench
