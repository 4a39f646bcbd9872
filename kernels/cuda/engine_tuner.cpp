#include "kernels/cuda/engine_tuner.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace trainbench::cuda {
namespace {

constexpr int kTimedLaunches = 4;

double tolerance(Precision precision) {
  if (precision == Precision::kFp32) return 1e-3;
  return precision == Precision::kBf16 ? 5e-2 : 1e-2;
}

class Comparison {
 public:
  Comparison(Backend& backend, const Queue& queue, const ConvGraph& graph, const Binding& binding)
      : backend_(backend), sums_(backend.allocate(2 * sizeof(double))) {
    for (const ConvOperand& operand : graph.operands) {
      const Tensor& tensor = binding.program.tensors[operand.tensor];
      Queue typed = queue;
      typed.type = tensor.type;
      if (operand.is_output) {
        outputs_.push_back(
            {typed, tensor, binding.at(operand.tensor), backend.allocate(tensor.bytes())});
      } else {
        fill_noise(typed, binding.at(operand.tensor), tensor.shape.elements(), operand.uid);
      }
    }
  }

  bool run(const Candidate& candidate) {
    // All ones is NaN in every type, so an output that is not written shows.
    for (const Output& output : outputs_) {
      check(cudaMemsetAsync(output.address, 0xFF, output.tensor.bytes(), output.queue.stream),
            "cudaMemsetAsync");
    }
    return launches(backend_, candidate);
  }

  void keep_as_expected() {
    for (const Output& output : outputs_) {
      check(cudaMemcpyAsync(output.expected.get(), output.address, output.tensor.bytes(),
                            cudaMemcpyDeviceToDevice, output.queue.stream),
            "cudaMemcpyAsync");
    }
  }

  // The worst output's relative error; infinite for a NaN.
  double error() {
    double worst = 0;
    for (const Output& output : outputs_) {
      std::array<double, 2> sums{};
      backend_.write(sums_.get(), std::as_bytes(std::span(sums)));
      add_squared_error(output.queue, output.address, output.expected.get(),
                        output.tensor.shape.elements(), reinterpret_cast<double*>(sums_.get()));
      backend_.read(std::as_writable_bytes(std::span(sums)), sums_.get());
      const double relative = sums[0] == 0 ? 0 : std::sqrt(sums[0] / sums[1]);
      worst = std::isnan(relative) ? std::numeric_limits<double>::infinity()
                                   : std::max(worst, relative);
    }
    return worst;
  }

 private:
  struct Output {
    Queue queue;
    Tensor tensor;
    void* address;
    Buffer expected;
  };

  Backend& backend_;
  Buffer sums_;
  std::vector<Output> outputs_;
};

double seconds_of(Backend& backend, const Launch& launch) {
  backend.stamp(Lane::kCompute, "tuning");
  launch();
  backend.stamp(Lane::kCompute, nullptr);
  return backend.take_stamps().back();
}

// Replayed, as the step will be: launched from the host, a small convolution only times the host.
double seconds_of(Backend& backend, const Candidate& candidate, double best_seconds) {
  constexpr double kLaunchSeconds = 1e-4;
  if (const double once = seconds_of(backend, candidate.launch);
      once > (2 * best_seconds) + kLaunchSeconds)
    return once;
  try {
    const Launch replay = backend.capture([&] {
      for (int i = 0; i < kTimedLaunches; ++i) candidate.launch();
    });
    replay();
    return seconds_of(backend, replay) / kTimedLaunches;
  } catch (const RunError&) {
    backend.synchronize();  // Throws if the device itself is lost.
    return std::numeric_limits<double>::infinity();
  }
}

}  // namespace

bool launches(Backend& backend, const Candidate& candidate) {
  try {
    candidate.launch();
    return true;
  } catch (const RunError&) {
    static_cast<void>(cudaGetLastError());
    backend.synchronize();
    return false;
  }
}

size_t fastest_sound_engine(Backend& backend, const Queue& queue, Precision precision,
                            const ConvGraph& graph, const Binding& binding,
                            const std::vector<Candidate>& candidates) {
  Comparison comparison(backend, queue, graph, binding);
  // cuDNN's first suggestion is the plain path, unless the others outvote it.
  for (const Candidate& reference : candidates) {
    if (!comparison.run(reference)) continue;
    comparison.keep_as_expected();
    std::vector<size_t> sound;
    std::vector<std::string> rejected;
    for (size_t index = 0; index < candidates.size(); ++index) {
      if (!comparison.run(candidates[index])) continue;
      if (const double error = comparison.error(); error <= tolerance(precision)) {
        sound.push_back(index);
      } else {
        rejected.push_back(fmt::format("{} for {} was rejected: its result is {:.1f}% off",
                                       candidates[index].engine, graph.key, 100 * error));
      }
    }
    if (sound.size() <= rejected.size()) continue;
    std::ranges::copy(rejected, std::back_inserter(backend.choices().rejected));
    std::pair best{std::numeric_limits<double>::infinity(), sound.front()};
    for (const size_t index : sound)
      best = std::min(best, {seconds_of(backend, candidates[index], best.first), index});
    return best.second;
  }
  const std::string message =
      fmt::format("cuDNN's engines for {} do not run, or do not agree", graph.key);
  if (!graph.is_fused) throw RunError("engines_disagree", "{}; run trainbench doctor", message);
  backend.choices().rejected.push_back(message);
  throw RunError("unsupported", "{}", message);
}

}  // namespace trainbench::cuda
