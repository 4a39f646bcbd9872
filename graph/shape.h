// Sizes and element types. CUDA sources include this, so it stays C++17.
#pragma once

#include <cstddef>
#include <cstdint>

namespace trainbench {

constexpr int64_t divide_up(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return divide_up(value, multiple) * multiple;
}

// Channels are stored in whole groups, so that one group is one vector load and one mask byte.
constexpr int kChannelGroup = 8;

enum class DataType : uint8_t { kF32, kF16, kBf16, kU8, kI32 };

constexpr int64_t size_of(DataType type) {
  if (type == DataType::kU8) return 1;
  return type == DataType::kF16 || type == DataType::kBf16 ? 2 : 4;
}

// Images, rows, columns and channels, which is also their order in memory.
struct Shape {
  int64_t n = 1;
  int64_t h = 1;
  int64_t w = 1;
  int64_t c = 1;

  [[nodiscard]] constexpr int64_t pixels() const { return n * h * w; }
  [[nodiscard]] constexpr int64_t elements() const { return pixels() * c; }
  constexpr bool operator!=(const Shape& other) const {
    return n != other.n || h != other.h || w != other.w || c != other.c;
  }
};

// The square window of a convolution or a pool.
struct Window {
  int size = 1;
  int stride = 1;
  int pad = 0;
  // For a pool, as PyTorch's ceil_mode: a last window may hang over the end, if it starts inside.
  bool ceil = false;

  [[nodiscard]] constexpr bool is_valid() const { return size > 0 && stride > 0 && pad >= 0; }
  [[nodiscard]] constexpr int64_t output(int64_t input) const {
    const int64_t count = (input + pad + pad - size + stride + (ceil ? stride - 1 : 0)) / stride;
    return ceil && (count - 1) * stride >= input + pad ? count - 1 : count;
  }
  [[nodiscard]] constexpr Shape output(const Shape& input) const {
    return {input.n, output(input.h), output(input.w), input.c};
  }
};

// A convolution. A dense layer is one with a 1x1 window over a flattened input.
struct ConvShape {
  Shape input;
  int64_t outputs = 0;
  Window window;

  [[nodiscard]] constexpr Shape output() const {
    return {input.n, window.output(input.h), window.output(input.w), outputs};
  }
  [[nodiscard]] constexpr Shape weights() const {
    return {outputs, window.size, window.size, input.c};
  }
};

// Space to depth: each 2x2 block of the padded image becomes one pixel, with four channels for each
// of its own. A convolution of stride 2 is then one of stride 1 with a filter half as wide, and its
// few colours fill a tensor core's tile.
struct SpaceToDepth {
  static constexpr int kBlock = 2;
  static constexpr int kColours = 4;
  static constexpr int kChannels = kBlock * kBlock * kColours;

  Window original;

  [[nodiscard]] constexpr Window window() const { return {(original.size + 1) / kBlock}; }
  [[nodiscard]] constexpr Shape input(const Shape& image) const {
    const Shape output = original.output(image);
    return {image.n, output.h + window().size - 1, output.w + window().size - 1, kChannels};
  }
  // Where the original filter's tap starts, among the weights of one output.
  [[nodiscard]] constexpr int64_t place(int64_t row, int64_t column) const {
    const int64_t block = (row / kBlock * window().size) + (column / kBlock);
    return (block * kChannels) + (((row % kBlock * kBlock) + (column % kBlock)) * kColours);
  }
};

}  // namespace trainbench
