// Collects tensors from here and there, and writes them as one safetensors file.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/formats/safetensors.h"
#include "base/system/files.h"

namespace trainbench {

inline bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

class TensorFile {
 public:
  void add(const std::string& name, std::vector<int64_t> dims, std::vector<float> values) {
    file_.tensors[name] = {"F32", std::move(dims), keep(std::move(values))};
  }
  void add(const std::string& name, std::vector<int64_t> dims, std::vector<int64_t> values) {
    file_.tensors[name] = {"I64", std::move(dims), keep(std::move(values))};
  }
  std::map<std::string, std::string>& metadata() { return file_.metadata; }
  [[nodiscard]] const Safetensors& contents() const { return file_; }
  void write(const std::filesystem::path& path) const { write_file(path, serialise(file_)); }

 private:
  template <typename T>
  std::span<const std::byte> keep(std::vector<T> values) {
    const auto kept = std::make_shared<std::vector<T>>(std::move(values));
    storage_.push_back(kept);
    return std::as_bytes(std::span(*kept));
  }

  Safetensors file_;
  std::vector<std::shared_ptr<void>> storage_;
};

}  // namespace trainbench
