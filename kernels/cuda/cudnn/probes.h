// The kernels that check cuDNN and time a step. CUDA sources include this, so it stays C++17.
#pragma once

#include "kernels/cuda/queue.h"
#include "kernels/shared/batch_norm.h"

// Device code cannot call std::array's members.
// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace trainbench::cuda {

// The values are odd eighths between -1 and 1, which every type holds exactly.
void fill_noise(const Queue& queue, void* x, int64_t count, uint32_t seed);

// The results of a convolution op that are as large as its operands.
enum class ConvResult : uint8_t { kOutput, kActivation, kDataGradient, kWeightGradient };

// Unlike TermArgs, its scale and shift have the activations' type.
struct PrologueTerm {
  const void* x;
  const void* scale;
  const void* shift;
};

// All that a convolution op reads. What it lacks is null.
struct ConvInputs {
  ConvShape shape;
  PrologueTerm input;
  PrologueTerm shortcut;  // Of the prologue or of the epilogue.
  const void* w;
  const void* dy;
  const void* addend;
  int norm_count;
  NormArgs norms[2];
};

struct Samples {
  const uint32_t* places;
  unsigned count;
  double* values;
};

// Adds to each value that element of the result, worked out from its definition. It becomes NaN
// where a ReLU's input is exactly zero, since either side is then a sound answer.
void compute_samples(const Queue& queue, const ConvInputs& inputs, ConvResult result,
                     const Samples& samples);
void copy_samples(const Queue& queue, const void* x, const Samples& samples);

// Raises *widest to the largest |a - b|, a NaN counting as infinite: the bits of that float in the
// upper half, and its place in the lower.
void find_widest_gap(const Queue& queue, const void* a, const void* b, int64_t count,
                     uint64_t* widest);

// The device's own clock, which unlike an event survives being replayed.
struct PhaseClock {
  uint64_t last_nanoseconds;
  uint64_t nanoseconds[4];
};
// A negative phase restarts the clock.
void mark_phase(const Queue& queue, PhaseClock* clock, int phase);

}  // namespace trainbench::cuda
// NOLINTEND(modernize-avoid-c-arrays)
