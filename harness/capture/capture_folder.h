// A capture on disk: a folder for each worker, holding a safetensors file for each step.
#pragma once

#include "base/formats/safetensors.h"
#include "base/text/text.h"

namespace trainbench {

std::string worker_name(int64_t rank);

// `order` names the tensors as the step came to them.
void write_captured_step(const std::filesystem::path& folder, int rank, int64_t step,
                         const Strings& order, Safetensors& file);

// The files by step, and then by rank. Empty if there are none.
using CaptureIndex = std::map<int64_t, std::map<int64_t, std::filesystem::path>>;
CaptureIndex index_capture(const std::filesystem::path& folder);

// Mapped, so that listing a large file reads only its header.
class CapturedStep {
 public:
  // Throws InputError.
  explicit CapturedStep(const std::filesystem::path& path);

  [[nodiscard]] const Strings& names() const { return names_; }
  [[nodiscard]] const StoredTensor* find(const std::string& name) const;

 private:
  Safetensors file_;
  Strings names_;
};

}  // namespace trainbench
