// An activation's two backward passes: the sums by channel, then batch norm's dx.
#include "kernels/cuda/device/sums.cuh"
#include "kernels/cuda/device/upstream.cuh"

// NOLINTBEGIN(modernize-avoid-c-arrays): device code cannot call std::array's members.
namespace trainbench::cuda {
namespace {

// Calls use(at, g, x) for each of this thread's pixels, where x has the input of each norm.
template <int kNorms, typename Route, typename Use>
__device__ __forceinline__ void for_each_gradient(const GradientArgs& args, const Tiling& tiling,
                                                  const Route& route, Use use) {
  using T = TypeOf<Route>;
  struct Loaded {
    decltype(route.request(args.upstream, tiling, 0)) cell;
    Stored<T> x[Route::kPixels][std::max(kNorms, 1)];
  };
  tiling.for_each_pixel<Route::occupancy(kNorms).batch>(
      [&](int index) {
        Loaded loaded{route.request(args.upstream, tiling, index)};
#pragma unroll
        for (int i = 0; i < Route::kPixels; ++i) {
#pragma unroll
          for (int norm = 0; norm < kNorms; ++norm)
            loaded.x[i][norm] = fetch<T>(args.norms[norm].x, tiling.at(loaded.cell.pixel[i]));
        }
        return loaded;
      },
      [&](int /*index*/, const Loaded& loaded) {
#pragma unroll
        for (int i = 0; i < Route::kPixels; ++i) {
          const Group g = route.gradient(args.upstream, tiling, loaded.cell, i);
          if (Route::has(loaded.cell, i)) use(tiling.at(loaded.cell.pixel[i]), g, loaded.x[i]);
        }
      });
}

// One norm's sum of g * (x - mean).
struct CentredSum {
  Group mean;
  Group sum;

  __device__ void add(const Group& g, const Group& x) {
    sum = each([&](int i) { return fmaf(g.lane[i], x.lane[i] - mean.lane[i], sum.lane[i]); });
  }
};

template <typename Route, int kNorms>
__global__ void __launch_bounds__(kThreads, Route::occupancy(kNorms).blocks)
    sum_gradients_kernel(GradientArgs args, Tiling tiling, Route route, PartialSums partial) {
  using T = TypeOf<Route>;
  constexpr bool kMayStore = kNorms == 0 || Route::kPixels == 1;
  Group sum{};
  CentredSum first{};
  CentredSum second{};
  if (tiling.is_active()) {
    if constexpr (kNorms > 0) first.mean = load<float>(args.norms[0].mean, tiling.group());
    if constexpr (kNorms > 1) second.mean = load<float>(args.norms[1].mean, tiling.group());
    for_each_gradient<kNorms>(args, tiling, route,
                              [&](unsigned at, const Group& g, const Stored<T>* x) {
                                if (kMayStore && args.g != nullptr) store<T>(g, args.g, at);
                                sum = each([&](int i) { return sum.lane[i] + g.lane[i]; });
                                if (kNorms > 0) first.add(g, unpack(x[0]));
                                if (kNorms > 1) second.add(g, unpack(x[1]));
                              });
  }
  partial.leave(tiling, 0, sum);
  if constexpr (kNorms > 0) partial.leave(tiling, 1, first.sum);
  if constexpr (kNorms > 1) partial.leave(tiling, 2, second.sum);
}

__global__ void __launch_bounds__(kThreads)
    finish_sums_kernel(GradientArgs args, PartialSums partial) {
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

template <typename Route, int kNorms>
__global__ void __launch_bounds__(kThreads, Route::occupancy(kNorms).blocks)
    norm_gradient_kernel(GradientArgs args, Tiling tiling, Route route) {
  using T = TypeOf<Route>;
  if (!tiling.is_active()) return;
  // With one norm, `last` is `first` and the compiler drops it.
  const DxCoefficients first(args.norms[0], tiling.group());
  const DxCoefficients last(args.norms[kNorms - 1], tiling.group());
  for_each_gradient<kNorms>(args, tiling, route,
                            [&](unsigned at, const Group& g, const Stored<T>* x) {
                              store<T>(first.apply(g, unpack(x[0])), args.norms[0].dx, at);
                              if (kNorms > 1)
                                store<T>(last.apply(g, unpack(x[1])), args.norms[1].dx, at);
                            });
}

// Returns work(route, norms), with the number of norms as an integral_constant.
template <typename Work>
Launch with_form(const Queue& queue, const GradientArgs& args, Work work) {
  const UpstreamArgs& up = args.upstream;
  const auto with_norms = [&](auto route) {
    return args.norm_count == 0 ? work(route, std::integral_constant<int, 0>())
                                : work(route, std::integral_constant<int, 1>());
  };
  // Storing g as well would spill, and the compiler never asks for that behind a pool.
  const bool may_halve = args.norm_count == 0 || args.g == nullptr;
  return with_type(queue.type, [&](auto is) {
    using T = TypeOf<decltype(is)>;
    // The compiler never pools a sum of two terms, so that form is not built.
    if (args.norm_count == 2) return work(ThroughMask<T>(up), std::integral_constant<int, 2>());
    if (up.argmax == nullptr) return with_norms(ThroughMask<T>(up));
    if (may_halve && ThroughHalvingPool<T, 3, 1>::fits(up))
      return with_norms(ThroughHalvingPool<T, 3, 1>(up));
    if (may_halve && ThroughHalvingPool<T, 3, 0>::fits(up))
      return with_norms(ThroughHalvingPool<T, 3, 0>(up));
    if (may_halve && ThroughHalvingPool<T, 2, 0>::fits(up))
      return with_norms(ThroughHalvingPool<T, 2, 0>(up));
    return with_norms(ThroughAnyPool<T>(up));
  });
}

}  // namespace

Launch bind(const Context& context, const ActivationBackward& op) {
  const Queue& queue = context.queue;
  const GradientArgs args = resolve(context.b, op);
  return with_form(queue, args, [&](auto route, auto norms) {
    using Route = decltype(route);
    constexpr int kNorms = decltype(norms)::value;
    const Tiling tiling(queue, route.cells, Route::occupancy(kNorms));
    const PartialSums partial(queue, tiling);
    Launch pass = bound(queue, sum_gradients_kernel<Route, kNorms>, tiling.grid, kTileSharedFloats,
                        args, tiling, route, partial);
    if (kNorms == 0 && op.d_bias == kNone) return pass;
    return in_turn(pass, bound(queue, finish_sums_kernel, partial.finishing_grid(),
                               kFinishingSharedFloats, args, partial));
  });
}

Launch bind(const Context& context, const NormGradient& op) {
  const Queue& queue = context.queue;
  const GradientArgs args = resolve(context.b, op);
  return with_form(queue, args, [&](auto route, auto norms) {
    using Route = decltype(route);
    // The op has a norm, so the form with none is not built.
    constexpr int kNorms = std::max(decltype(norms)::value, 1);
    const Tiling tiling(queue, route.cells, Route::occupancy(kNorms));
    return bound(queue, norm_gradient_kernel<Route, kNorms>, tiling.grid, 0, args, tiling, route);
  });
}

}  // namespace trainbench::cuda
// NOLINTEND(modernize-avoid-c-arrays)
