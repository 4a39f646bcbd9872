#include "kernels/reference/numbers.h"

#include <cstring>

#include "base/formats/float16.h"

namespace trainbench::reference {
namespace {

// A 16-bit float, which converts as the built-in types do.
template <const Float16Format& kFormat>
struct Float16 {
  uint16_t bits = 0;

  Float16() = default;
  explicit Float16(double value) : bits(kFormat.encode(value)) {}
  explicit operator double() const {
    static const std::vector<double> values = [] {
      std::vector<double> all(1 << 16);
      for (size_t each = 0; each < all.size(); ++each) all[each] = kFormat.decode(each);
      return all;
    }();
    return values[bits];
  }
};

// Returns work(element), for an element of the C++ type of `type`.
template <typename Work>
auto with_element(DataType type, Work work) {
  if (type == DataType::kF16) return work(Float16<kFp16>());
  if (type == DataType::kBf16) return work(Float16<kBf16>());
  if (type == DataType::kU8) return work(uint8_t{});
  return type == DataType::kI32 ? work(int32_t{}) : work(float{});
}

}  // namespace

std::vector<std::byte> encode(std::span<const double> values, DataType type) {
  return with_element(type, [&]<typename T>(T element) {
    std::vector<std::byte> bytes(values.size() * sizeof(T));
    for (size_t i = 0; i < values.size(); ++i) {
      element = static_cast<T>(values[i]);
      std::memcpy(&bytes[i * sizeof(T)], &element, sizeof(T));
    }
    return bytes;
  });
}

std::vector<double> decode(std::span<const std::byte> bytes, DataType type) {
  return with_element(type, [&]<typename T>(T element) {
    std::vector<double> values(bytes.size() / sizeof(T));
    for (size_t i = 0; i < values.size(); ++i) {
      std::memcpy(static_cast<void*>(&element), &bytes[i * sizeof(T)], sizeof(T));
      values[i] = static_cast<double>(element);
    }
    return values;
  });
}

}  // namespace trainbench::reference
