// Converts between float64 and the 16-bit floats, rounding to nearest with ties to even.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace trainbench {

// A sign, then an exponent, then `fraction_bits`.
struct Float16Format {
  int fraction_bits;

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
    if (magnitude > infinity()) return NAN;
    const int exponent = std::max(magnitude >> fraction_bits, 1);
    const double value = magnitude == infinity()
                             ? INFINITY
                             : std::ldexp(magnitude - ((exponent - 1) << fraction_bits),
                                          exponent - bias() - fraction_bits);
    return (bits & 0x8000) != 0 ? -value : value;
  }
};

inline constexpr Float16Format kFp16{.fraction_bits = 10};
inline constexpr Float16Format kBf16{.fraction_bits = 7};

}  // namespace trainbench
