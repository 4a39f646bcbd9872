#include "kernels/reference/numbers.h"

#include <cstring>

#include "base/formats/float16.h"

namespace trainbench::reference {
namespace {

const Float16Format& format_of(DataType type) { return type == DataType::kF16 ? kFp16 : kBf16; }

// Every value of a 16-bit type, by its bits.
template <DataType kType>
const std::vector<double>& all_values() {
  static const std::vector<double> values = [] {
    std::vector<double> all(1 << 16);
    for (size_t bits = 0; bits < all.size(); ++bits) all[bits] = format_of(kType).decode(bits);
    return all;
  }();
  return values;
}

template <typename T>
void put(std::byte* place, T value) {
  std::memcpy(place, &value, sizeof(T));
}

template <typename T>
T get(const std::byte* place) {
  T value;
  std::memcpy(&value, place, sizeof(T));
  return value;
}

}  // namespace

std::vector<std::byte> encode(std::span<const double> values, DataType type) {
  std::vector<std::byte> bytes(values.size() * size_of(type));
  std::byte* place = bytes.data();
  for (const double value : values) {
    switch (type) {
      case DataType::kF32:
        put(place, static_cast<float>(value));
        break;
      case DataType::kF16:
      case DataType::kBf16:
        put(place, format_of(type).encode(value));
        break;
      case DataType::kU8:
        put(place, static_cast<uint8_t>(value));
        break;
      case DataType::kI32:
        put(place, static_cast<int32_t>(value));
        break;
    }
    place += size_of(type);
  }
  return bytes;
}

std::vector<double> decode(std::span<const std::byte> bytes, DataType type) {
  std::vector<double> values(bytes.size() / size_of(type));
  const std::byte* place = bytes.data();
  for (double& value : values) {
    switch (type) {
      case DataType::kF32:
        value = get<float>(place);
        break;
      case DataType::kF16:
        value = all_values<DataType::kF16>()[get<uint16_t>(place)];
        break;
      case DataType::kBf16:
        value = all_values<DataType::kBf16>()[get<uint16_t>(place)];
        break;
      case DataType::kU8:
        value = get<uint8_t>(place);
        break;
      case DataType::kI32:
        value = get<int32_t>(place);
        break;
    }
    place += size_of(type);
  }
  return values;
}

}  // namespace trainbench::reference
