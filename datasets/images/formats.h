// The formats that hold a whole split of images in a few files: MNIST's IDX, and CIFAR-10's.
#pragma once

#include <string_view>

#include "datasets/dataset.h"

namespace trainbench {

struct IdxArray {
  std::vector<int64_t> dims;
  std::string values;  // One byte each.
};

// Takes plain or gzipped contents. Throws InputError, starting with `name`.
IdxArray parse_idx(const std::string& name, std::string_view contents);

// Nothing if the folder holds no file with one of MNIST's names.
std::optional<Dataset> open_idx_folder(const std::filesystem::path& folder,
                                       const DataOptions& options);

struct CifarImages {
  std::string pixels;  // Rows x columns x channels.
  std::vector<int32_t> labels;
};

// Appends one file's images. Throws InputError, starting with `name`.
void parse_cifar(const std::string& name, std::string_view contents, int64_t classes,
                 CifarImages& images);

// Nothing if the folder holds no file with one of CIFAR-10's names.
std::optional<Dataset> open_cifar_folder(const std::filesystem::path& folder,
                                         const DataOptions& options);

}  // namespace trainbench
