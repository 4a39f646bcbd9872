// The host-side entry to each of our own kernels. CUDA sources include this, so it stays C++17.
//
// Activations have `Queue::type`. A tensor has fewer than 2^31 elements, in whole channel groups.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/arguments.h"

namespace trainbench::cuda {

// The order in which a kernel covers a tensor's pixels.
enum class Walk : uint8_t { kForward, kReverse };

struct Queue {
  cudaStream_t stream;
  DataType type;
  int multiprocessors;
  float* partial_sums;  // partial_sum_floats() of them, shared by all kernels on the stream.
  Walk walk = Walk::kForward;
};

int64_t partial_sum_floats(int multiprocessors);
// Wider tensors could overrun the partial sums.
constexpr int64_t kMaxSummedChannels = 1 << 20;

// Throws, naming `call`. Defined with the other error handling, which needs C++20.
void check(cudaError_t status, const char* call);

void convert_images(const Queue& queue, const ImageArgs& args);
void convert_images_to_blocks(const Queue& queue, const ImageBlockArgs& args);
void clear_padded_taps(const Queue& queue, SpaceToDepth blocks, void* dw, int64_t count);
void activate(const Queue& queue, const ActivateArgs& args);
void activate_pool(const Queue& queue, const PoolArgs& args);
void average_pool(const Queue& queue, const Shape& input, const void* x, void* y);
void average_pool_gradient(const Queue& queue, const Shape& input, const void* dy, void* dx);
void dropout(const Queue& queue, const DropoutArgs& args);

// `has_16bit_affine` stores the scale and shift in the activations' type, for cuDNN's prologue.
void norm_from_batch(const Queue& queue, const StatisticsArgs& args, bool has_16bit_affine);
void norm_from_running(const Queue& queue, const StatisticsArgs& args);
void gather_gradient(const Queue& queue, const GradientArgs& args);
void norm_gradient(const Queue& queue, const GradientArgs& args);

void loss(const Queue& queue, const LossArgs& args);
// Each type is fp32 or the queue's.
struct ConvertArgs {
  const void* x;
  DataType from;
  void* y;
  DataType to;
  int64_t count;
  float factor;
};
void convert(const Queue& queue, const ConvertArgs& args);
void check_overflow(const Queue& queue, const float* gradients, int64_t count, StepState* state);
void update(const Queue& queue, const UpdateArgs& args);
void adjust_loss_scale(const Queue& queue, StepState* state);

// The device's own clock, which unlike an event survives being replayed.
struct PhaseClock {
  uint64_t last_nanoseconds;
  uint64_t nanoseconds[4];  // NOLINT(modernize-avoid-c-arrays)
};
// A negative phase restarts the clock.
void mark_phase(const Queue& queue, PhaseClock* clock, int phase);

}  // namespace trainbench::cuda
