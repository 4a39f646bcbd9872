#include "kernels/cpu/workers.h"

#include <omp.h>
#include <sys/mman.h>

#include <atomic>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "base/error.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) static_cast<void>(0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) static_cast<void>(0)
#endif

namespace trainbench::cpu {
namespace {

// Denormals cost some CPUs a hundred cycles each, so speed would depend on the gradients' values.
void flush_denormals() {
#ifdef __SSE__
  constexpr unsigned kFlushInputsAndOutputs = 0x8040;
  _mm_setcsr(_mm_getcsr() | kFlushInputsAndOutputs);
#endif
}

}  // namespace

Buffer allocate_pages(int64_t bytes) {
  const size_t size = round_up(bytes + 1, 4096);
  void* pages = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    throw InputError("cannot allocate {} MB of memory; lower --batch-size", bytes / 1000000);
  }
  ::madvise(pages, size, MADV_HUGEPAGE);
  ASAN_POISON_MEMORY_REGION(static_cast<std::byte*>(pages) + bytes, size - bytes);
  return {static_cast<std::byte*>(pages), [size](std::byte* address) {
            ASAN_UNPOISON_MEMORY_REGION(address, size);
            ::munmap(address, size);
          }};
}

Workers::Workers(int threads) : threads_(threads) {
  omp_set_dynamic(0);
  omp_set_num_threads(threads);  // oneDNN follows this too.
#pragma omp parallel
  flush_denormals();
}

void Workers::reserve(int64_t bytes) {
  if (bytes <= scratch_bytes_) return;
  scratch_ = allocate_pages(bytes);
  scratch_bytes_ = bytes;
}

std::shared_ptr<PackedWeights> Workers::packed_copy(const float* weights, int64_t bytes) {
  std::shared_ptr<PackedWeights> copy = packed_[weights].lock();
  if (!copy)
    packed_[weights] = copy = std::make_shared<PackedWeights>(PackedWeights{allocate_pages(bytes)});
  return copy;
}

void Workers::note_write(const void* begin, size_t bytes) {
  const auto end = packed_.lower_bound(static_cast<const std::byte*>(begin) + bytes);
  for (auto entry = packed_.lower_bound(begin); entry != end; ++entry) {
    if (const auto copy = entry->second.lock()) copy->is_current = false;
  }
}

void Workers::run(int64_t count, const void* context,
                  void (*work)(const void*, int64_t, int)) const {
  if (count == 1 || threads_ == 1) {
    for (int64_t task = 0; task < count; ++task) work(context, task, 0);
    return;
  }
  // A thread's first task is its own number, so even slices stay in the same core's cache.
  std::atomic<int64_t> taken = 0;
#pragma omp parallel num_threads(threads_)
  {
    const int thread = omp_get_thread_num();
    const int team = omp_get_num_threads();
    for (int64_t task = thread; task < count; task = team + taken++) work(context, task, thread);
  }
}

}  // namespace trainbench::cpu
