// The data sets that `data fetch` knows: where they are, and what their files must be.
#pragma once

#include <cstdint>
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

}  // namespace trainbench
