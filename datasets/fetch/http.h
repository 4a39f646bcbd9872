// Downloads one file into memory, through libcurl.
#pragma once

#include "datasets/fetch/fetch.h"

namespace trainbench {

struct Download {
  std::string contents;
  std::string failure;        // Empty on success.
  bool is_transient = false;  // The same request might work later.
};

// Throws RunError if libcurl is not installed.
Download download(const std::string& url, const RemoteFile& file, const FetchOptions& options);

}  // namespace trainbench
