// Downloads a data set into a folder, where a file appears only once it is whole and verified.
#pragma once

#include <filesystem>
#include <functional>

#include "datasets/fetch/catalogue.h"

namespace trainbench {

struct FetchOptions {
  std::string user_agent;
  int stall_seconds = 30;
  std::function<void(const std::string& file, int64_t done, int64_t total)> progress;
  std::function<void(const std::string&)> note;
  std::function<void(const std::string&)> warn;
};

// Keeps the files that are already there and right. Throws InputError if the folder cannot be
// written or holds other data under the same names, and RunError if no mirror has a file.
void fetch_dataset(const RemoteDataset& dataset, const std::filesystem::path& folder,
                   const FetchOptions& options);

}  // namespace trainbench
