// The two backward passes over an activation: the sums by channel, then batch norm's dx.
#include "kernels/cuda/sums.cuh"

namespace trainbench::cuda {
namespace {

// A second norm, or a pool, keeps more in registers, so fewer blocks fit without spilling.
constexpr int blocks_for(int norms, bool is_pooled) { return norms == 2 || is_pooled ? 2 : 3; }

template <typename T>
__device__ __forceinline__ Group load_shares(const UpstreamArgs& up, const Tiling& tiling,
                                             int pixel) {
  const Group dy = load<T>(up.dy, tiling.at(pixel));
  if (up.dy2 == nullptr) return dy;
  if (const int stride = up.dy2_stride; stride != 1) {
    const Pixel at = locate(up.dy_shape, pixel);
    if (at.h % stride != 0 || at.w % stride != 0) return dy;
    pixel = pixel_at(up.dy2_shape, at.n, at.h / stride, at.w / stride);
  }
  const Group dy2 = load<T>(up.dy2, tiling.at(pixel));
  return each([&](int i) { return dy.lane[i] + dy2.lane[i]; });
}

template <typename T, bool kPooled>
__device__ __forceinline__ Group load_upstream(const UpstreamArgs& up, const Tiling& tiling,
                                               int pixel) {
  if constexpr (kPooled) {
    const Pixel at = locate(up.shape, pixel);
    const Covering rows = covering(up.pool, at.h, static_cast<int>(up.dy_shape.h));
    const Covering columns = covering(up.pool, at.w, static_cast<int>(up.dy_shape.w));
    Group g{};
    for (int h = rows.first; h <= rows.last; ++h) {
      for (int w = columns.first; w <= columns.last; ++w) {
        const int r = at.h + up.pool.pad - (h * up.pool.stride);
        const int s = at.w + up.pool.pad - (w * up.pool.stride);
        const uint64_t tap = (r * up.pool.size) + s;
        const int window = pixel_at(up.dy_shape, at.n, h, w);
        const uint64_t places = reinterpret_cast<const uint64_t*>(up.argmax)[tiling.at(window)];
        const Group dy = load_shares<T>(up, tiling, window);
        g = each([&](int i) {
          return g.lane[i] + (((places >> (8 * i)) & 255) == tap ? dy.lane[i] : 0);
        });
      }
    }
    return g;
  } else {
    const unsigned alive = up.mask == nullptr ? 255 : up.mask[tiling.at(pixel)];
    const Group dy = load_shares<T>(up, tiling, pixel);
    return each([&](int i) { return ((alive >> i) & 1) != 0 ? dy.lane[i] : 0; });
  }
}

// One norm's sum of g * (x - mean). A norm that the op lacks costs nothing.
template <typename T, bool kPresent>
struct CentredSum {
  Group mean{};
  Group sum{};
  Stored<T> x{};

  __device__ void start(const NormArgs& norm, int group) {
    if constexpr (kPresent) mean = load<float>(norm.mean, group);
  }
  __device__ void request(const NormArgs& norm, unsigned at) {
    if constexpr (kPresent) x = fetch<T>(norm.x, at);
  }
  __device__ void add(const Group& g) {
    if constexpr (kPresent) {
      const Group value = unpack(x);
      sum = each([&](int i) { return fmaf(g.lane[i], value.lane[i] - mean.lane[i], sum.lane[i]); });
    }
  }
};

template <typename T, int kNorms, bool kPooled>
__global__ void __launch_bounds__(kThreads, blocks_for(kNorms, kPooled))
    gather_kernel(GradientArgs args, Tiling tiling, PartialSums partial) {
  Group sum{};
  CentredSum<T, (kNorms > 0)> first;
  CentredSum<T, (kNorms > 1)> second;
  if (tiling.is_active()) {
    first.start(args.norms[0], tiling.group());
    second.start(args.norms[1], tiling.group());
    for (int pixel = tiling.first_pixel(); pixel < tiling.pixels; pixel += tiling.pixel_step()) {
      // All loads go out before anything waits for one.
      first.request(args.norms[0], tiling.at(pixel));
      second.request(args.norms[1], tiling.at(pixel));
      const Group g = load_upstream<T, kPooled>(args.upstream, tiling, pixel);
      if (args.g != nullptr) store<T>(g, args.g, tiling.at(pixel));
      sum = each([&](int i) { return sum.lane[i] + g.lane[i]; });
      first.add(g);
      second.add(g);
    }
  }
  partial.leave(tiling, 0, sum);
  if constexpr (kNorms > 0) partial.leave(tiling, 1, first.sum);
  if constexpr (kNorms > 1) partial.leave(tiling, 2, second.sum);
}

__global__ void __launch_bounds__(kThreads)
    finish_gather_kernel(GradientArgs args, PartialSums partial) {
  const double sum = partial.total(0);
  const double first = args.norm_count > 0 ? partial.total(1) : 0;
  const double second = args.norm_count > 1 ? partial.total(2) : 0;
  if (!PartialSums::has_total()) return;
  const int c = PartialSums::channel();
  const auto count = static_cast<double>(args.upstream.shape.pixels());
  if (args.d_bias != nullptr) args.d_bias[c] = static_cast<float>(sum);
  if (args.norm_count > 0) finish_norm_gradient(args.norms[0], c, count, sum, first);
  if (args.norm_count > 1) finish_norm_gradient(args.norms[1], c, count, sum, second);
}

struct DxCoefficients {
  Group of_g;
  Group of_x;
  Group constant;

  __device__ DxCoefficients(const NormArgs& norm, int group)
      : of_g(load<float>(norm.dx_of_g, group)),
        of_x(load<float>(norm.dx_of_x, group)),
        constant(load<float>(norm.dx_constant, group)) {}
  __device__ Group apply(const Group& g, const Group& x) const {
    return each([&](int i) {
      return fmaf(g.lane[i], of_g.lane[i], fmaf(x.lane[i], of_x.lane[i], constant.lane[i]));
    });
  }
};

template <typename T, int kNorms, bool kPooled>
__global__ void __launch_bounds__(kThreads, blocks_for(kNorms, kPooled))
    norm_gradient_kernel(GradientArgs args, Tiling tiling) {
  if (!tiling.is_active()) return;
  // With one norm, `last` is `first` and the compiler drops it.
  const DxCoefficients first(args.norms[0], tiling.group());
  const DxCoefficients last(args.norms[kNorms - 1], tiling.group());
  for (int pixel = tiling.first_pixel(); pixel < tiling.pixels; pixel += tiling.pixel_step()) {
    const unsigned at = tiling.at(pixel);
    const Stored<T> first_x = fetch<T>(args.norms[0].x, at);
    const Stored<T> last_x = fetch<T>(args.norms[kNorms - 1].x, at);
    const Group g = load_upstream<T, kPooled>(args.upstream, tiling, pixel);
    store<T>(first.apply(g, unpack(first_x)), args.norms[0].dx, at);
    if constexpr (kNorms > 1) store<T>(last.apply(g, unpack(last_x)), args.norms[1].dx, at);
  }
}

// The compiler never pools a sum of two terms, so that form is not built.
template <typename T>
auto pick_gather(const GradientArgs& args) {
  const bool is_pooled = args.upstream.argmax != nullptr;
  if (args.norm_count == 0)
    return is_pooled ? gather_kernel<T, 0, true> : gather_kernel<T, 0, false>;
  if (args.norm_count == 1)
    return is_pooled ? gather_kernel<T, 1, true> : gather_kernel<T, 1, false>;
  return gather_kernel<T, 2, false>;
}

template <typename T>
auto pick_norm_gradient(const GradientArgs& args) {
  if (args.norm_count == 2) return norm_gradient_kernel<T, 2, false>;
  return args.upstream.argmax != nullptr ? norm_gradient_kernel<T, 1, true>
                                         : norm_gradient_kernel<T, 1, false>;
}

}  // namespace

void gather_gradient(const Queue& queue, const GradientArgs& args) {
  const Tiling tiling(queue, args.upstream.shape,
                      blocks_for(args.norm_count, args.upstream.argmax != nullptr));
  const PartialSums partial(queue, tiling);
  with_type(queue.type, [&](auto is) {
    launch(queue, pick_gather<TypeOf<decltype(is)>>(args), tiling.grid, kTileSharedFloats, args,
           tiling, partial);
  });
  if (args.norm_count == 0 && args.d_bias == nullptr) return;
  launch(queue, finish_gather_kernel, partial.finishing_grid(), kThreads, args, partial);
}

void norm_gradient(const Queue& queue, const GradientArgs& args) {
  const Tiling tiling(queue, args.upstream.shape,
                      blocks_for(args.norm_count, args.upstream.argmax != nullptr));
  with_type(queue.type, [&](auto is) {
    launch(queue, pick_norm_gradient<TypeOf<decltype(is)>>(args), tiling.grid, 0, args, tiling);
  });
}

}  // namespace trainbench::cuda
