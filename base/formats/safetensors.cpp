#include "base/formats/safetensors.h"

#include <fmt/ranges.h>

#include <array>
#include <bit>
#include <cstring>
#include <fstream>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/formats/float16.h"
#include "base/system/files.h"

namespace trainbench {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr size_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 16 << 20;
constexpr int kMaxHeaderDepth = 4;

// 0 for a type whose size is not known here; such a tensor can be listed but not read.
size_t element_bytes(std::string_view type) {
  if (type == "F64" || type == "I64" || type == "U64") return 8;
  if (type == "F32" || type == "I32" || type == "U32") return 4;
  if (type == "F16" || type == "BF16" || type == "I16" || type == "U16") return 2;
  return type == "U8" || type == "I8" || type == "BOOL" ? 1 : 0;
}

template <typename To, typename From, typename Convert = std::identity>
std::vector<To> convert(std::span<const std::byte> bytes, Convert change = {}) {
  std::vector<To> values(bytes.size() / sizeof(From));
  for (size_t i = 0; i < values.size(); ++i) {
    From value;
    std::memcpy(&value, &bytes[i * sizeof(From)], sizeof(From));
    values[i] = static_cast<To>(change(value));
  }
  return values;
}

uint64_t header_length(const std::string& name, std::string_view start) {
  if (start.starts_with("PK")) {
    throw InputError("{}: a zip archive, as torch.save writes; use safetensors.torch.save_file",
                     name);
  }
  if (start.starts_with("version ")) {
    throw InputError("{}: a Git LFS pointer, not the file itself; run `git lfs pull`", name);
  }
  if (start.size() <= kLengthBytes || start[kLengthBytes] != '{') {
    throw InputError("{}: not a safetensors file", name);
  }
  uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);
  if (length > kMaxHeaderBytes) {
    throw InputError("{}: the header is larger than the limit of {} bytes", name, kMaxHeaderBytes);
  }
  return length;
}

StoredTensor parse_entry(const std::string& where, const nlohmann::json& entry,
                         std::span<const std::byte> data) {
  const auto count = [&](const nlohmann::json& value) {
    if (!value.is_number_unsigned() || value.get<uint64_t>() > kMaxSafetensorsBytes) {
      throw InputError("{} has a size or offset that is not a count within the limit", where);
    }
    return value.get<uint64_t>();
  };
  StoredTensor tensor{entry.at("dtype").get<std::string>()};
  auto expected = static_cast<double>(element_bytes(tensor.type));  // Cannot wrap around.
  for (const nlohmann::json& dim : entry.at("shape")) {
    expected *= static_cast<double>(tensor.dims.emplace_back(count(dim)));
  }
  const uint64_t begin = count(entry.at("data_offsets").at(0));
  const uint64_t end = count(entry.at("data_offsets").at(1));
  if (end > data.size()) {
    throw InputError("{} is truncated: it ends at byte {} of {}", where, end, data.size());
  }
  if (begin > end ||
      (element_bytes(tensor.type) != 0 && static_cast<double>(end - begin) != expected)) {
    throw InputError("{} has offsets that do not fit its shape {}", where, show_dims(tensor.dims));
  }
  tensor.bytes = data.subspan(begin, end - begin);
  return tensor;
}

}  // namespace

std::vector<float> StoredTensor::floats(const std::string& what) const {
  if (type == "F32") return convert<float, float>(bytes);
  if (type == "F64") return convert<float, double>(bytes);
  if (type != "F16" && type != "BF16") {
    throw InputError("{} is {}, not a floating-point tensor", what, type);
  }
  return convert<float, uint16_t>(
      bytes, std::bind_front(&Float16Format::decode, type == "F16" ? kFp16 : kBf16));
}

std::vector<int64_t> StoredTensor::integers(const std::string& what) const {
  if (type == "I64") return convert<int64_t, int64_t>(bytes);
  if (type == "I32") return convert<int64_t, int32_t>(bytes);
  if (type == "I16") return convert<int64_t, int16_t>(bytes);
  if (type != "U8") throw InputError("{} is {}, not an integer tensor", what, type);
  return convert<int64_t, uint8_t>(bytes);
}

Safetensors parse_safetensors(const std::string& name, std::string_view contents) {
  const uint64_t length = header_length(name, contents);
  if (length > contents.size() - kLengthBytes) {
    throw InputError("{}: truncated inside its header", name);
  }
  const auto data = std::as_bytes(std::span(contents.substr(kLengthBytes + length)));
  Safetensors file;
  try {
    const auto limit_depth = [&](int depth, nlohmann::json::parse_event_t, nlohmann::json&) {
      if (depth > kMaxHeaderDepth) throw InputError("{}: the header is nested too deeply", name);
      return true;
    };
    const auto header = nlohmann::json::parse(contents.substr(kLengthBytes, length), limit_depth);
    for (const auto& [key, entry] : header.items()) {
      if (key != "__metadata__") {
        file.tensors[key] = parse_entry(fmt::format("{}: tensor '{}'", name, key), entry, data);
      } else if (!entry.is_null()) {
        entry.get_to(file.metadata);
      }
    }
  } catch (const nlohmann::json::exception& error) {
    throw InputError("{}: the header is damaged: {:.200}", name, error.what());
  }
  return file;
}

Safetensors read_safetensors(const std::filesystem::path& path) {
  std::array<char, kLengthBytes + 1> start{};
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored) &&
      std::ifstream(path).read(start.data(), start.size())) {
    header_length(path, {start.data(), start.size()});
  }
  const auto contents = std::make_shared<std::string>(read_file(path, kMaxSafetensorsBytes));
  Safetensors file = parse_safetensors(path, *contents);
  file.storage = {contents};
  return file;
}

void write_safetensors(const std::filesystem::path& path, const Safetensors& file) {
  nlohmann::json header = nlohmann::json::object();
  if (!file.metadata.empty()) header["__metadata__"] = file.metadata;
  // Wider types go first, which keeps every tensor aligned for readers that map the file.
  std::vector<std::span<const std::byte>> pieces;
  size_t offset = 0;
  for (const size_t width : {8, 4, 2, 1}) {
    for (const auto& [key, tensor] : file.tensors) {
      if (element_bytes(tensor.type) != width) continue;
      header[key] = {{"dtype", tensor.type},
                     {"shape", tensor.dims},
                     {"data_offsets", {offset, offset + tensor.bytes.size()}}};
      offset += pieces.emplace_back(tensor.bytes).size();
    }
  }
  std::string text = header.dump();
  text.append((8 - (text.size() % 8)) % 8, ' ');
  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(uint64_t{text.size()});
  std::string contents(length.begin(), length.end());
  contents.reserve(kLengthBytes + text.size() + offset);
  contents += text;
  for (const auto piece : pieces) {
    contents.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  }
  write_file(path, contents);
}

std::string show_dims(const std::vector<int64_t>& dims) { return fmt::format("{}", dims); }

}  // namespace trainbench
