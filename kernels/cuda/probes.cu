// Kernels that measure and compare rather than train.
#include "kernels/cuda/device.cuh"

namespace trainbench::cuda {
namespace {

__device__ uint64_t nanoseconds() {
#ifdef __CUDA_ARCH__
  uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
#else
  return clock64();
#endif
}

__global__ void __launch_bounds__(kThreads) mark_phase_kernel(PhaseClock* clock, int phase) {
  if (threadIdx.x != 0) return;
  const uint64_t now = nanoseconds();
  if (phase < 0) {
    *clock = {};
  } else if (now > clock->last_nanoseconds) {
    clock->nanoseconds[phase] += now - clock->last_nanoseconds;
  }
  clock->last_nanoseconds = now;
}

template <typename T>
__global__ void __launch_bounds__(kThreads)
    fill_noise_kernel(void* x, unsigned groups, uint32_t key) {
  for (unsigned item = first_item(); item < groups; item += item_step()) {
    const uint32_t bits = dropout_hash(key, item);
    store<T>(each([&](int i) { return (static_cast<float>((bits >> (4 * i)) & 7) - 3.5F) / 4; }), x,
             item);
  }
}

template <typename T>
__global__ void __launch_bounds__(kThreads)
    squared_error_kernel(const void* actual, const void* expected, unsigned groups, double* sums) {
  float error = 0;
  float size = 0;
  for (unsigned item = first_item(); item < groups; item += item_step()) {
    const Group a = load<T>(actual, item);
    const Group e = load<T>(expected, item);
#pragma unroll
    for (int i = 0; i < kChannelGroup; ++i) {
      error = fmaf(a.lane[i] - e.lane[i], a.lane[i] - e.lane[i], error);
      size = fmaf(e.lane[i], e.lane[i], size);
    }
  }
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    error += __shfl_xor_sync(0xFFFFFFFF, error, distance);
    size += __shfl_xor_sync(0xFFFFFFFF, size, distance);
  }
  if (threadIdx.x % kWarp != 0) return;
  atomicAdd(&sums[0], static_cast<double>(error));
  atomicAdd(&sums[1], static_cast<double>(size));
}

}  // namespace

void mark_phase(const Queue& queue, PhaseClock* clock, int phase) {
  launch(queue, mark_phase_kernel, dim3(1), 0, clock, phase);
}

void fill_noise(const Queue& queue, void* x, int64_t count, uint32_t seed) {
  const int64_t groups = count / kChannelGroup;
  with_type(queue.type, [&](auto is) {
    launch(queue, fill_noise_kernel<TypeOf<decltype(is)>>, flat_grid(queue, groups), 0, x, groups,
           scramble(seed));
  });
}

void add_squared_error(const Queue& queue, const void* actual, const void* expected, int64_t count,
                       double* sums) {
  const int64_t groups = count / kChannelGroup;
  with_type(queue.type, [&](auto is) {
    launch(queue, squared_error_kernel<TypeOf<decltype(is)>>, flat_grid(queue, groups), 0, actual,
           expected, groups, sums);
  });
}

}  // namespace trainbench::cuda
