// CIFAR-10's binary format: each record is a label, then 32x32 planes of red, green and blue.
#pragma once

#include <string_view>

#include "datasets/dataset.h"

namespace trainbench {

constexpr int64_t kMaxCifarBytes = int64_t{1} << 30;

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
