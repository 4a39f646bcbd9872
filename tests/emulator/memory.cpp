// The runtime's memory functions.
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <vector>

#include "graph/shape.h"
#include "tests/emulator/device.h"
#include "tests/emulator/settings.h"

namespace trainbench::emulator {
namespace {

constexpr int64_t kPage = 4096;
using Allocations = std::map<char*, size_t, std::less<>>;
Allocations device_allocations;
Allocations pinned_allocations;
std::map<void*, const void*> owners;

size_t mapped(size_t bytes) { return round_up(bytes, kPage); }

bool holds(const Allocations& all, const void* address, size_t bytes) {
  const auto* begin = static_cast<const char*>(address);
  auto found = all.upper_bound(begin);
  if (found == all.begin()) return false;
  --found;
  return begin + bytes <= found->first + found->second;
}

void protect(int access) {
  for (const auto& [address, bytes] : device_allocations)
    ::mprotect(address, mapped(bytes), access);
}

size_t free_bytes() {
  size_t free = size_t{1000000} * setting("memory_mb", 8000);
  for (const auto& [address, bytes] : device_allocations) free -= bytes;
  return free;
}

}  // namespace

void violation(const std::string& rule) {
  std::fprintf(stderr, "emulated GPU: %s\n", rule.c_str());
  std::abort();
}

bool is_device_range(const void* address, size_t bytes) {
  return holds(device_allocations, address, bytes);
}
bool is_pinned_range(const void* address, size_t bytes) {
  return holds(pinned_allocations, address, bytes);
}

bool claim(void* address, const void* owner) {
  return owners.try_emplace(address, owner).first->second == owner;
}

DeviceAccess::DeviceAccess() { protect(PROT_READ | PROT_WRITE); }
DeviceAccess::~DeviceAccess() { protect(PROT_NONE); }

}  // namespace trainbench::emulator

using namespace trainbench::emulator;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
cudaError_t cudaMalloc(void** result, size_t bytes) {
  require(!is_capturing(), "cudaMalloc during a capture");
  require(bytes > 0, "cudaMalloc of nothing");
  if (bytes > free_bytes()) return cudaErrorMemoryAllocation;
  // The page after it stays unmapped, and the sanitizer guards the rest of the last one.
  auto* address = static_cast<char*>(
      ::mmap(nullptr, mapped(bytes) + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ::mprotect(address, mapped(bytes), PROT_READ | PROT_WRITE);
  std::memset(address, 0xFF, std::min<size_t>(bytes, 1 << 20));
  ::mprotect(address, mapped(bytes), PROT_NONE);
  ASAN_POISON_MEMORY_REGION(address + bytes, mapped(bytes) - bytes);
  device_allocations[address] = bytes;
  *result = address;
  return cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  require(!is_capturing(), "cudaFree during a capture");
  run_everything();
  const auto node = device_allocations.extract(static_cast<char*>(address));
  require(!node.empty(), "cudaFree of an unknown address");
  ASAN_UNPOISON_MEMORY_REGION(node.key() + node.mapped(), mapped(node.mapped()) - node.mapped());
  owners.erase(address);
  ::munmap(address, mapped(node.mapped()) + kPage);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** result, size_t bytes, unsigned /*flags*/) {
  require(!is_capturing(), "cudaHostAlloc during a capture");
  auto* address = new char[bytes];
  pinned_allocations[address] = bytes;
  *result = address;
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* address) {
  require(!is_capturing(), "cudaFreeHost during a capture");
  run_everything();
  require(pinned_allocations.erase(static_cast<char*>(address)) == 1,
          "cudaFreeHost of an unknown address");
  delete[] static_cast<char*>(address);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = *total = free_bytes();
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t stream) {
  require(is_device_range(address, bytes), "cudaMemsetAsync out of bounds");
  enqueue(stream, [=] { std::memset(address, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  require(is_device_range(to, bytes) == (kind != cudaMemcpyDeviceToHost) &&
              is_device_range(from, bytes) == (kind != cudaMemcpyHostToDevice),
          "cudaMemcpyAsync out of bounds, or of the wrong kind");
  if (kind == cudaMemcpyHostToDevice && !is_pinned_range(from, bytes)) {
    // Pageable memory is read before the call returns; pinned memory only when the copy runs.
    require(!is_capturing(), "a copy from pageable memory during a capture");
    const auto* begin = static_cast<const char*>(from);
    enqueue(stream, [to, copy = std::vector(begin, begin + bytes)] {
      std::memcpy(to, copy.data(), copy.size());
    });
  } else {
    enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  }
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
