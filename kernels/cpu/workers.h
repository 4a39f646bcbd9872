// The threads and the scratch memory that all CPU kernels share.
#pragma once

#include <map>

#include "kernels/backend.h"
#include "kernels/cpu/range.h"
#include "kernels/cpu/thread_pool.h"

namespace trainbench::cpu {

// Zeroed, page-aligned memory, in huge pages where the system allows.
Buffer allocate_pages(int64_t bytes);

// Weights in a convolution's own order, which inference need make only once.
struct PackedWeights {
  Buffer panels;
  bool is_current = false;
};

class Workers {
 public:
  Workers(int threads, ThreadPool::Threads kind) : pool_(threads, kind) {}

  [[nodiscard]] int threads() const { return pool_.threads(); }

  // Ops reserve while they are bound, so a step allocates nothing. Growing moves the memory.
  void reserve(int64_t bytes);
  template <typename T>
  [[nodiscard]] T* scratch() const {
    return reinterpret_cast<T*>(scratch_.get());
  }

  // Shared by the programs of every batch size, and freed with the last of them.
  std::shared_ptr<PackedWeights> packed_copy(const void* weights, int64_t bytes);
  // Marks the copies of weights that start in this range as out of date.
  void note_write(const void* begin, size_t bytes);

  // How many even parts to cut `elements` of light work into. Waking threads costs microseconds.
  [[nodiscard]] int parts_for(int64_t elements) const {
    return elements < kParallelElements ? 1 : threads();
  }

  // Calls work(part, slice) for each of `parts` even slices of [0, count). The cuts are
  // fixed, so sums over the parts are reproducible.
  template <typename Work>
  void split(int parts, int64_t count, const Work& work) {
    for_tasks(parts, [&](int64_t part, int) {
      work(static_cast<int>(part), Range{count * part / parts, count * (part + 1) / parts});
    });
  }

  // Calls work(task, thread) for each task in [0, count), on whichever thread is free.
  template <typename Work>
  void for_tasks(int64_t count, const Work& work) {
    pool_.run(count, &work, [](const void* context, int64_t task, int thread) {
      (*static_cast<const Work*>(context))(task, thread);
    });
  }

 private:
  static constexpr int64_t kParallelElements = 16384;

  ThreadPool pool_;
  Buffer scratch_;
  int64_t scratch_bytes_ = 0;
  // A convolution can have two: one batch size may take Winograd's, and another not.
  std::map<std::pair<const void*, int64_t>, std::weak_ptr<PackedWeights>> packed_;
};

}  // namespace trainbench::cpu
