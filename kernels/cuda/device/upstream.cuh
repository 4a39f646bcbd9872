// The routes by which a gradient reaches an activation: through a ReLU's mask, or a max pool.
//
// A route divides the activation into the `cells` of a Tiling, each of kPixels pixels. request()
// issues all of a cell's loads and waits for none; gradient() then gives one pixel's result.
#pragma once

#include "kernels/cuda/device/tiling.cuh"

// NOLINTBEGIN(modernize-avoid-c-arrays): device code cannot call std::array's members.
namespace trainbench::cuda {

// The gradients from an activation's one or two readers.
template <typename T>
struct Parts {
  Stored<T> dy;
  Stored<T> dy2;

  // `second` is the pixel of dy2, or negative where that has nothing.
  __device__ static Parts request(const UpstreamArgs& up, const Tiling& tiling, int pixel,
                                  int second) {
    return {fetch<T>(up.dy, tiling.at(pixel)),
            second < 0 ? Stored<T>{} : fetch<T>(up.dy2, tiling.at(second))};
  }
  __device__ Group sum() const {
    const Group first = unpack(dy);
    const Group second = unpack(dy2);
    return each([&](int i) { return first.lane[i] + second.lane[i]; });
  }
};

// Finds a pixel of dy in dy2, which may hold only every stride-th row and column.
struct SecondPart {
  Locator locate_dy;
  Divisor stride;

  explicit SecondPart(const UpstreamArgs& up) : locate_dy(up.dy_shape), stride(up.dy2_stride) {}

  __device__ int operator()(const UpstreamArgs& up, int pixel) const {
    if (up.dy2 == nullptr) return -1;
    if (stride.value == 1) return pixel;
    const Pixel at = locate_dy(pixel);
    const int h = stride.quotient(at.h);
    const int w = stride.quotient(at.w);
    const bool is_held = h * stride.value == at.h && w * stride.value == at.w;
    return is_held ? pixel_at(up.dy2_shape, at.n, h, w) : -1;
  }
};

// Adds the lanes of dy whose maximum lay at `tap`.
__device__ __forceinline__ void add_routed(Group& g, const Group& dy, uint64_t argmax, int tap) {
#pragma unroll
  for (int i = 0; i < kChannelGroup; ++i) {
    const auto four = static_cast<uint32_t>(argmax >> (i / 4 * 32)) ^ (tap * 0x01010101U);
    if ((four & (0xFFU << (i % 4 * 8))) == 0) g.lane[i] += dy.lane[i];
  }
}

__device__ __forceinline__ uint64_t load_argmax(const UpstreamArgs& up, unsigned at) {
  return reinterpret_cast<const uint64_t*>(up.argmax)[at];
}

template <typename T>
struct ThroughMask {
  using Type = T;
  static constexpr int kPixels = 1;
  struct Cell {
    int pixel[1];
    Parts<T> parts;
    unsigned alive;
  };

  Shape cells;
  SecondPart second;

  explicit ThroughMask(const UpstreamArgs& up) : cells(up.shape), second(up) {}
  // A second norm keeps more in registers, so fewer blocks fit without spilling.
  static constexpr Occupancy occupancy(int norms) { return {norms == 2 ? 2 : 3, kBatchOf<T, 2>}; }

  __device__ Cell request(const UpstreamArgs& up, const Tiling& tiling, int pixel) const {
    return {{pixel},
            Parts<T>::request(up, tiling, pixel, second(up, pixel)),
            up.mask == nullptr ? 255U : up.mask[tiling.at(pixel)]};
  }
  __device__ static bool has(const Cell& /*cell*/, int /*index*/) { return true; }
  __device__ Group gradient(const UpstreamArgs& /*up*/, const Tiling& /*tiling*/, const Cell& cell,
                            int /*index*/) const {
    const Group dy = cell.parts.sum();
    return each([&](int i) { return ((cell.alive >> i) & 1) != 0 ? dy.lane[i] : 0; });
  }
};

// A pool of stride 2. A cell is two by two pixels, so which taps of which windows lie on each is
// known at compile time, and each window is loaded once for the four.
template <typename T, int kSize, int kPad>
struct ThroughHalvingPool {
  using Type = T;
  static constexpr int kPixels = 4;
  // Along each axis, the cell's own window covers it. With a size of 3, so does the next one if
  // there is padding, and otherwise the one before.
  static constexpr int kReach = kSize - 1;
  static constexpr int kFirst = 2 + kPad - kSize;
  static_assert(kReach <= 2 && kPad < kReach);
  struct Cell {
    int pixel[kPixels];
    bool is_inside[kPixels];
    Parts<T> parts[kReach * kReach];
    uint64_t argmax[kReach * kReach];
    bool has_window[kReach * kReach];
  };

  Shape cells;
  Locator locate_cell{cells};

  explicit ThroughHalvingPool(const UpstreamArgs& up)
      : cells{up.shape.n, divide_up(up.shape.h, 2), divide_up(up.shape.w, 2), up.shape.c} {}
  static bool fits(const UpstreamArgs& up) {
    return up.pool.size == kSize && up.pool.stride == 2 && up.pool.pad == kPad &&
           up.dy2_stride == 1;
  }
  static constexpr Occupancy occupancy(int /*norms*/) {
    return {kReach > 1 && sizeof(T) > 2 ? 1 : 2, 1};
  }

  // What lies past an edge is loaded from a place that does not, which needs no branch.
  __device__ Cell request(const UpstreamArgs& up, const Tiling& tiling, int index) const {
    const Pixel at = locate_cell(index);
    Cell cell;
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      const int h = (2 * at.h) + (i / 2);
      const int w = (2 * at.w) + (i % 2);
      cell.is_inside[i] = i == 0 || is_within(up.shape, h, w);
      cell.pixel[i] = cell.is_inside[i] ? pixel_at(up.shape, at.n, h, w) : cell.pixel[0];
    }
#pragma unroll
    for (int i = 0; i < kReach * kReach; ++i) {
      const int h = at.h + kFirst + (i / kReach);
      const int w = at.w + kFirst + (i % kReach);
      cell.has_window[i] = (kFirst == 0 || (h >= 0 && w >= 0)) && is_within(up.dy_shape, h, w);
      const int window = cell.has_window[i] ? pixel_at(up.dy_shape, at.n, h, w) : 0;
      cell.parts[i] = Parts<T>::request(up, tiling, window, up.dy2 == nullptr ? -1 : window);
      cell.argmax[i] = load_argmax(up, tiling.at(window));
    }
    return cell;
  }
  __device__ static bool has(const Cell& cell, int index) { return cell.is_inside[index]; }
  __device__ Group gradient(const UpstreamArgs& /*up*/, const Tiling& /*tiling*/, const Cell& cell,
                            int index) const {
    Group g{};
#pragma unroll
    for (int i = 0; i < kReach * kReach; ++i) {
      const int r = (index / 2) + kPad - (2 * (kFirst + (i / kReach)));
      const int s = (index % 2) + kPad - (2 * (kFirst + (i % kReach)));
      if (r < 0 || s < 0 || r >= kSize || s >= kSize) continue;
      add_routed(g, cell.parts[i].sum(), cell.has_window[i] ? cell.argmax[i] : ~uint64_t{0},
                 (r * kSize) + s);
    }
    return g;
  }

 private:
  __device__ static bool is_within(const Shape& shape, int h, int w) {
    return h < static_cast<int>(shape.h) && w < static_cast<int>(shape.w);
  }
};

// Any other pool. How many windows cover a pixel is not known, so it loads them one by one.
template <typename T>
struct ThroughAnyPool {
  using Type = T;
  static constexpr int kPixels = 1;
  struct Cell {
    int pixel[1];
  };

  Shape cells;
  SecondPart second;

  explicit ThroughAnyPool(const UpstreamArgs& up) : cells(up.shape), second(up) {}
  static constexpr Occupancy occupancy(int /*norms*/) { return {2, 1}; }

  __device__ Cell request(const UpstreamArgs& /*up*/, const Tiling& /*tiling*/, int pixel) const {
    return {{pixel}};
  }
  __device__ static bool has(const Cell& /*cell*/, int /*index*/) { return true; }
  __device__ Group gradient(const UpstreamArgs& up, const Tiling& tiling, const Cell& cell,
                            int /*index*/) const {
    const Pixel at = locate(up.shape, cell.pixel[0]);
    const Covering rows = covering(up.pool, at.h, static_cast<int>(up.dy_shape.h));
    const Covering columns = covering(up.pool, at.w, static_cast<int>(up.dy_shape.w));
    Group g{};
#pragma unroll 1
    for (int h = rows.first; h <= rows.last; ++h) {
#pragma unroll 1
      for (int w = columns.first; w <= columns.last; ++w) {
        const int r = at.h + up.pool.pad - (h * up.pool.stride);
        const int s = at.w + up.pool.pad - (w * up.pool.stride);
        const int window = pixel_at(up.dy_shape, at.n, h, w);
        add_routed(g, Parts<T>::request(up, tiling, window, second(up, window)).sum(),
                   load_argmax(up, tiling.at(window)), (r * up.pool.size) + s);
      }
    }
    return g;
  }
};

}  // namespace trainbench::cuda
// NOLINTEND(modernize-avoid-c-arrays)
