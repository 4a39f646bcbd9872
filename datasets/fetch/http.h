// Downloads one file into memory, through libcurl.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace trainbench {

struct DownloadRequest {
  std::string url;
  std::string user_agent;
  int64_t max_bytes = 0;
  int stall_seconds = 30;
  std::function<void(int64_t done, int64_t total)> progress;  // `total` is 0 if it is unknown.
};

struct Download {
  std::string contents;
  std::string failure;        // Empty on success.
  bool is_transient = false;  // The same request might work later.
};

// Throws RunError if libcurl is not installed.
Download download(const DownloadRequest& request);

}  // namespace trainbench
