// Downloads a data set into a folder, where a file appears only once it is whole and verified.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace trainbench {

struct RemoteFile {
  std::string name;
  int64_t max_bytes = 0;  // More than this, zipped or not, cannot be the file.
  std::string md5;        // As published.
  // Of what it unzips to, if known. Copies are often zipped anew, which changes the other sum.
  std::string unzipped_md5;
  std::vector<std::string> members;  // To unpack, if it is a tar archive.
};

struct RemoteDataset {
  std::string name;
  std::vector<std::string> mirrors;  // Addresses of folders.
  std::vector<RemoteFile> files;
};

std::vector<RemoteDataset> remote_datasets();

struct FetchOptions {
  std::string user_agent;
  int stall_seconds = 30;
  // `total` is 0 if it is unknown.
  std::function<void(const std::string& file, int64_t done, int64_t total)> progress;
  std::function<void(const std::string&)> note;
  std::function<void(const std::string&)> warn;
};

// Keeps the files that are already there and right. Throws InputError if the folder cannot be
// written or holds other data under the same names, and RunError if no mirror has a file.
void fetch_dataset(const RemoteDataset& dataset, const std::filesystem::path& folder,
                   const FetchOptions& options);

struct Download {
  std::string contents;
  std::string failure;        // Empty on success.
  bool is_transient = false;  // The same request might work later.
};

// One file, into memory. Throws RunError if libcurl is not installed.
Download download(const std::string& url, const RemoteFile& file, const FetchOptions& options);

}  // namespace trainbench
