// Shares a weight gradient out among threads.
#pragma once

#include "kernels/cpu/conv/conv.h"

namespace trainbench::cpu {

// Threads share out blocks of the weights. Where those are too few they also share out the terms of
// the sum, each slice summing into an fp32 copy of its own; the copies are added in a fixed order.
class WeightGradientTasks {
 public:
  struct Task {
    Range outputs;
    Range columns;
    Range terms;
    void* dw;  // All of the weights, or of a copy.
    DataType type;
    float* scratch;
  };
  struct Sizes {
    std::vector<Range> outputs;
    std::vector<Range> columns;
    int64_t terms;
    int64_t fewest_terms;  // In a slice that is worth its copy.
    int64_t scratch_floats;
  };

  WeightGradientTasks(const ConvCall& call, Workers& workers, Sizes sizes);

  // Calls work(task) for each task, and then adds up the copies.
  template <typename Work>
  void run(const Work& work) const {
    workers_.for_tasks(std::ssize(slices_) * blocks(),
                       [&](int64_t index, int thread) { work(task(index, thread)); });
    if (slices_.size() > 1) add_copies();
  }

 private:
  [[nodiscard]] int64_t blocks() const {
    return std::ssize(sizes_.outputs) * std::ssize(sizes_.columns);
  }
  [[nodiscard]] Task task(int64_t index, int thread) const;
  [[nodiscard]] float* copy(int64_t slice) const;
  void add_copies() const;

  ConvCall call_;
  Workers& workers_;
  Sizes sizes_;
  std::vector<Range> slices_;
};

Launch bind_direct_weight_gradient(const ConvCall& call, Workers& workers);

}  // namespace trainbench::cpu
