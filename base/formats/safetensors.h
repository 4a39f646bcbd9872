// Reads and writes the safetensors format: a length, a JSON header, then raw tensors.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trainbench {

struct StoredTensor {
  std::string type;  // "F32", "I64" and so on.
  std::vector<int64_t> dims;
  std::span<const std::byte> bytes;

  // From any floating-point type; `what` names the tensor in the error.
  [[nodiscard]] std::vector<float> floats(const std::string& what) const;
  // From any integer type.
  [[nodiscard]] std::vector<int64_t> integers(const std::string& what) const;
};

struct Safetensors {
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> metadata;
  std::vector<std::shared_ptr<const void>> storage;  // What the tensors' bytes point into.

  template <typename T>
    requires std::same_as<T, float> || std::same_as<T, int64_t>
  void add(const std::string& name, std::vector<int64_t> dims, std::vector<T> values) {
    const auto kept = std::make_shared<std::vector<T>>(std::move(values));
    storage.push_back(kept);
    tensors[name] = {std::same_as<T, float> ? "F32" : "I64", std::move(dims),
                     std::as_bytes(std::span(*kept))};
  }
};

constexpr size_t kMaxSafetensorsBytes = size_t{8} << 30;

// Throws InputError, starting with `name`. The result points into `contents`.
Safetensors parse_safetensors(const std::string& name, std::string_view contents);
// Refuses a file of another kind from its first bytes, without reading the rest.
Safetensors read_safetensors(const std::filesystem::path& path);
void write_safetensors(const std::filesystem::path& path, const Safetensors& file);

// "[64, 3, 7, 7]".
std::string show_dims(const std::vector<int64_t>& dims);

}  // namespace trainbench
