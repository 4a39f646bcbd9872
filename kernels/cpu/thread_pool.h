// Shares numbered tasks among threads, and stays fast when other work takes some of their cores.
#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace trainbench::cpu {

class ThreadPool {
 public:
  // oneDNN runs on OpenMP's threads, and a second set would fight them for the cores.
  enum class Threads : uint8_t { kOwn, kOpenMp };
  // Not std::function, which may allocate.
  using Work = void (*)(const void* context, int64_t task, int thread);

  ThreadPool(int threads, Threads kind);
  ~ThreadPool();

  [[nodiscard]] int threads() const { return static_cast<int>(queues_.size()); }
  // Returns once tasks [0, count) have run. It never waits for a thread that has taken none.
  void run(int64_t count, const void* context, Work work);

 private:
  // A thread starts on a range of its own, so that its data stays in one core's cache from op to
  // op. It then steals from the ends of the others'.
  struct alignas(64) Queue {
    std::atomic<uint64_t> tasks;  // The first in the high half, and the end in the low half.
    int64_t take(bool is_owner);  // -1 if it is empty.
  };

  void drain(int thread);
  void help(int thread);
  void stop();

  Threads kind_;
  std::vector<Queue> queues_;
  const void* context_ = nullptr;
  Work work_ = nullptr;
  alignas(64) std::atomic<int> round_ = 0;
  std::atomic<bool> is_stopping_ = false;
  alignas(64) std::atomic<int> unfinished_ = 0;
  std::vector<std::thread> helpers_;
};

}  // namespace trainbench::cpu
