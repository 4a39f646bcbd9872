// Reads and writes the safetensors format: a length, a JSON header, then raw tensors.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trainbench {

// `bytes` points into the file's contents, or into the caller's memory when writing.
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
};

constexpr size_t kMaxSafetensorsBytes = size_t{8} << 30;

// Throws InputError, starting with `name`. The result points into `contents`.
Safetensors parse_safetensors(const std::string& name, std::string_view contents);
// Refuses a file of another kind from its first bytes, without reading the rest.
std::string read_safetensors(const std::filesystem::path& path);
std::string serialise(const Safetensors& file);

// "[64, 3, 7, 7]".
std::string show_dims(const std::vector<int64_t>& dims);

}  // namespace trainbench
