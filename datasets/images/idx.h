// MNIST's file format, and folders laid out like MNIST.
#pragma once

#include <string_view>

#include "datasets/dataset.h"

namespace trainbench {

constexpr int64_t kMaxIdxBytes = int64_t{4} << 30;

struct IdxArray {
  std::vector<int64_t> dims;
  std::string values;  // One byte each.
};

// Takes plain or gzipped contents. Throws InputError, starting with `name`.
IdxArray parse_idx(const std::string& name, std::string_view contents);

// Nothing if the folder holds no file with one of MNIST's names.
std::optional<Dataset> open_idx_folder(const std::filesystem::path& folder,
                                       const DataOptions& options);

}  // namespace trainbench
