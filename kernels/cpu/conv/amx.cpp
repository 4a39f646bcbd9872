// The peak rate of Intel's AMX, which the roofline of oneDNN's bf16 products needs.
#include "kernels/cpu/conv/conv.h"

#ifdef __x86_64__
#include <immintrin.h>

#include <array>
#endif

namespace trainbench::cpu {

#ifdef __x86_64__
[[gnu::target("amx-tile,amx-bf16")]] double spin_amx(int64_t rounds) {
  constexpr int kRows = 16;
  constexpr int kRowBytes = 64;
  constexpr int kProducts = 4;
  // The operand of LDTILECFG, for eight tiles of the largest size. Loading it zeroes them.
  struct {
    uint8_t palette = 1;
    std::array<uint8_t, 15> reserved{};
    std::array<uint16_t, 16> row_bytes{};
    std::array<uint8_t, 16> rows{};
  } config;
  for (size_t tile = 0; tile < 8; ++tile) {
    config.row_bytes.at(tile) = kRowBytes;
    config.rows.at(tile) = kRows;
  }
  // GCC 12 declares that the intrinsic reads only its operand's first eight bytes.
  asm volatile("" : : "m"(config));
  _tile_loadconfig(&config);
  for (int64_t round = 0; round < rounds; ++round) {
    _tile_dpbf16ps(0, 4, 6);
    _tile_dpbf16ps(1, 4, 7);
    _tile_dpbf16ps(2, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
  }
  _tile_release();
  constexpr int64_t kOperations = int64_t{2} * kProducts * kRows * kRows * (kRowBytes / 2);
  return static_cast<double>(kOperations * rounds);
}
#else
double spin_amx(int64_t /*rounds*/) { return 0; }
#endif

}  // namespace trainbench::cpu
