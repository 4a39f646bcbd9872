// A checksum for noticing that two buffers differ. It is no defence against forgery.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <span>

namespace trainbench {

template <typename Contiguous>
uint32_t digest(const Contiguous& values, uint32_t earlier = 0) {
  const auto bytes = std::as_bytes(std::span(values));
  if (bytes.empty()) return earlier;
  return crc32_z(earlier, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace trainbench
