// Kernels that measure and compare rather than train.
#include "kernels/cuda/cudnn/probes.h"
#include "kernels/cuda/device/device.cuh"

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

// A convolution op's definition, an element at a time, with no care for speed.
template <typename T>
class Definition {
 public:
  __device__ explicit Definition(const ConvInputs& inputs)
      : in_(inputs),
        window_(inputs.shape.window),
        x_(inputs.shape.input),
        y_(inputs.shape.output()),
        channels_(static_cast<int>(x_.c)),
        outputs_(static_cast<int>(y_.c)) {}

  __device__ float activation(int place) const {
    const float x = term(in_.input, place);
    return in_.input.scale == nullptr ? x : fmaxf(x + term(in_.shortcut, place), 0);
  }

  // One tap's share of it.
  __device__ float output(int place, int tap) const {
    const Pixel to = locate(y_, place / outputs_);
    const int from = source(to, tap);
    if (from < 0) return 0;
    float sum = 0;
    for (int c = 0; c < channels_; ++c)
      sum += activation((from * channels_) + c) * weight(place % outputs_, tap, c);
    return sum;
  }

  // One tap's share of it.
  __device__ float data_gradient(int place, int tap) const {
    if (in_.norm_count == 0) return plain_data_gradient(place, tap);
    float before_relu = term(in_.shortcut, place) + normalised(in_.norms[0], place);
    if (in_.norm_count == 2) before_relu += normalised(in_.norms[1], place);
    if (before_relu <= 0) return before_relu == 0 ? NAN : 0;
    const bool adds = tap == 0 && in_.addend != nullptr;
    return plain_data_gradient(place, tap) + (adds ? at(in_.addend, place) : 0);
  }

  // The share of it that comes from one row of one image's output.
  __device__ float weight_gradient(int place, int row) const {
    const int taps = window_.size * window_.size;
    const int k = place / channels_ / taps;
    const int tap = place / channels_ % taps;
    const int width = static_cast<int>(y_.w);
    float sum = 0;
    for (Pixel to = locate(y_, row * width); to.w < width; ++to.w) {
      if (const int from = source(to, tap); from >= 0) {
        sum += activation((from * channels_) + (place % channels_)) *
               at(in_.dy, (((row * width) + to.w) * outputs_) + k);
      }
    }
    return sum;
  }

 private:
  __device__ static float at(const void* tensor, int place) {
    return static_cast<float>(static_cast<const T*>(tensor)[place]);
  }
  __device__ float weight(int k, int tap, int c) const {
    return at(in_.w, (((k * window_.size * window_.size) + tap) * channels_) + c);
  }
  __device__ float term(const PrologueTerm& term, int place) const {
    if (term.x == nullptr) return 0;
    if (term.scale == nullptr) return at(term.x, place);
    const int c = place % channels_;
    return (at(term.x, place) * at(term.scale, c)) + at(term.shift, c);
  }
  __device__ float normalised(const NormArgs& norm, int place) const {
    const int c = place % channels_;
    return ((at(norm.x, place) - norm.mean[c]) * norm.inv_std[c] * norm.gamma[c]) + norm.beta[c];
  }

  // The input pixel under an output's tap, or -1 for padding.
  __device__ int source(const Pixel& to, int tap) const {
    const int h = (to.h * window_.stride) - window_.pad + (tap / window_.size);
    const int w = (to.w * window_.stride) - window_.pad + (tap % window_.size);
    return h < 0 || h >= x_.h || w < 0 || w >= x_.w ? -1 : pixel_at(x_, to.n, h, w);
  }

  __device__ float plain_data_gradient(int place, int tap) const {
    const Pixel from = locate(x_, place / channels_);
    const int down = from.h + window_.pad - (tap / window_.size);
    const int across = from.w + window_.pad - (tap % window_.size);
    const Pixel to{from.n, down / window_.stride, across / window_.stride};
    if (down < 0 || across < 0 || down % window_.stride != 0 || across % window_.stride != 0 ||
        to.h >= y_.h || to.w >= y_.w)
      return 0;
    const int first = pixel_at(y_, to.n, to.h, to.w) * outputs_;
    float sum = 0;
    for (int k = 0; k < outputs_; ++k)
      sum += at(in_.dy, first + k) * weight(k, tap, place % channels_);
    return sum;
  }

  const ConvInputs& in_;
  Window window_;
  Shape x_;
  Shape y_;
  int channels_;
  int outputs_;
};

// An item is one share of one sample. Neighbours take the same share, and so read the same rows.
template <typename T>
__global__ void __launch_bounds__(kThreads)
    compute_samples_kernel(ConvInputs inputs, ConvResult result, Samples samples, int64_t items) {
  const Definition<T> definition(inputs);
  for (int64_t item = first_item(); item < items; item += item_step()) {
    const auto sample = static_cast<int>(item % samples.count);
    const auto share = static_cast<int>(item / samples.count);
    const auto place = static_cast<int>(samples.places[sample]);
    float value = 0;
    if (result == ConvResult::kOutput) value = definition.output(place, share);
    if (result == ConvResult::kActivation) value = definition.activation(place);
    if (result == ConvResult::kDataGradient) value = definition.data_gradient(place, share);
    if (result == ConvResult::kWeightGradient) value = definition.weight_gradient(place, share);
    atomicAdd(&samples.values[sample], static_cast<double>(value));
  }
}

template <typename T>
__global__ void __launch_bounds__(kThreads) copy_samples_kernel(const void* x, Samples samples) {
  for (unsigned item = first_item(); item < samples.count; item += item_step())
    samples.values[item] = static_cast<float>(static_cast<const T*>(x)[samples.places[item]]);
}

template <typename T>
__global__ void __launch_bounds__(kThreads)
    widest_gap_kernel(const void* a, const void* b, unsigned groups, uint64_t* widest) {
  float gap = 0;
  unsigned place = 0;
  for (unsigned item = first_item(); item < groups; item += item_step()) {
    const Group first = load<T>(a, item);
    const Group second = load<T>(b, item);
#pragma unroll
    for (int i = 0; i < kChannelGroup; ++i) {
      const float each_gap = fabsf(first.lane[i] - second.lane[i]);
      if (each_gap <= gap) continue;
      gap = std::isnan(each_gap) ? INFINITY : each_gap;
      place = (item * kChannelGroup) + i;
    }
  }
  // Floats that are not negative are ordered as their bits are.
  uint32_t bits = 0;
  memcpy(&bits, &gap, sizeof(bits));
  if (bits == 0) return;
  atomicMax(reinterpret_cast<unsigned long long*>(widest),
            (static_cast<unsigned long long>(bits) << 32) | place);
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

void compute_samples(const Queue& queue, const ConvInputs& inputs, ConvResult result,
                     const Samples& samples) {
  const Shape output = inputs.shape.output();
  int64_t shares = inputs.shape.window.size * inputs.shape.window.size;
  if (result == ConvResult::kActivation) shares = 1;
  if (result == ConvResult::kWeightGradient) shares = output.n * output.h;
  const int64_t items = shares * samples.count;
  with_type(queue.type, [&](auto is) {
    launch(queue, compute_samples_kernel<TypeOf<decltype(is)>>, flat_grid(queue, items), 0, inputs,
           result, samples, items);
  });
}

void copy_samples(const Queue& queue, const void* x, const Samples& samples) {
  with_type(queue.type, [&](auto is) {
    launch(queue, copy_samples_kernel<TypeOf<decltype(is)>>, flat_grid(queue, samples.count), 0, x,
           samples);
  });
}

void find_widest_gap(const Queue& queue, const void* a, const void* b, int64_t count,
                     uint64_t* widest) {
  const int64_t groups = count / kChannelGroup;
  with_type(queue.type, [&](auto is) {
    launch(queue, widest_gap_kernel<TypeOf<decltype(is)>>, flat_grid(queue, groups), 0, a, b,
           groups, widest);
  });
}

}  // namespace trainbench::cuda
