#include "kernels/reference/numbers.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace trainbench::reference {
namespace {

// A 16-bit float: a sign, then an exponent, then `fraction_bits`.
struct Float16Format {
  int fraction_bits;

  explicit Float16Format(DataType type) : fraction_bits(type == DataType::kF16 ? 10 : 7) {}
  [[nodiscard]] int bias() const { return (1 << (14 - fraction_bits)) - 1; }
  [[nodiscard]] int infinity() const { return ((2 * bias()) + 1) << fraction_bits; }

  [[nodiscard]] uint16_t encode(double value) const {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isnan(value)) return 0x7FFF;
    if (std::isinf(value)) return sign | infinity();
    const int exponent = std::max(value == 0 ? -bias() : std::ilogb(value), 1 - bias());
    // The significand's leading one, and any carry from rounding, spill into the exponent.
    const auto significand =
        static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
    return sign | std::min(((exponent + bias() - 1) << fraction_bits) + significand, infinity());
  }

  [[nodiscard]] double decode(uint16_t bits) const {
    const int magnitude = bits & 0x7FFF;
    if (magnitude > infinity()) return std::numeric_limits<double>::quiet_NaN();
    const int exponent = std::max(magnitude >> fraction_bits, 1);
    const double value = magnitude == infinity()
                             ? std::numeric_limits<double>::infinity()
                             : std::ldexp(magnitude - ((exponent - 1) << fraction_bits),
                                          exponent - bias() - fraction_bits);
    return (bits & 0x8000) != 0 ? -value : value;
  }
};

// Every value of a 16-bit type, by its bits.
template <DataType kType>
const std::vector<double>& all_values() {
  static const std::vector<double> values = [] {
    std::vector<double> all(1 << 16);
    for (size_t bits = 0; bits < all.size(); ++bits) all[bits] = Float16Format(kType).decode(bits);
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
        put(place, Float16Format(type).encode(value));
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
