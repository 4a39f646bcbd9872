// Weights as safetensors files, with the names and layouts of PyTorch's state_dict.
#pragma once

#include <filesystem>

#include "graph/parameters.h"

namespace trainbench {

struct StoredWeights {
  Weights weights;
  int64_t batches_tracked = 0;  // Batch norm's step count, which PyTorch insists on.
};

// Throws InputError for a tensor that is missing, unknown, misshapen or not finite.
StoredWeights load_weights(const std::filesystem::path& path, const ParameterLayout& layout);
void save_weights(const std::filesystem::path& path, const ParameterLayout& layout,
                  const StoredWeights& stored);

}  // namespace trainbench
