// Picks and opens each rank's device, its threads and its way of summing gradients.
#pragma once

#include "distributed/communicator.h"
#include "graph/parameters.h"
#include "harness/plan/options.h"
#include "harness/session/session.h"
#include "kernels/backend.h"

namespace trainbench {

struct Device {
  bool is_cuda = false;
  Precision precision = Precision::kFp32;
  std::string comm;      // "nccl" or "mpi".
  std::string cpu_conv;  // One of kCpuConvNames, on a CPU.
  int threads = 1;
  int sharers = 1;  // Ranks that draw on this device's memory, this one included.
  DeviceInfo info;
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Communicator> communicator;  // Null for a lone rank; destroyed first.

  [[nodiscard]] DataType type() const { return storage_type(precision); }
  [[nodiscard]] LayoutOptions layout() const {
    return {.pad_images = is_cuda, .pair_image_channels = !is_cuda && type() == DataType::kBf16};
  }
  // Copies through the host cannot be part of a CUDA graph.
  [[nodiscard]] bool can_capture() const { return is_cuda && (!communicator || comm == "nccl"); }
};

// All ranks call it together. Describes the devices, hosts and libraries in the record, and
// reports what is amiss with them. Never falls back from a GPU to the CPU.
Device& open_device(Session& session, const DeviceOptions& options);

// Known only once some sums have been made.
void describe_transport(const Device& device, Record& record);

// Throws RunError on every rank unless all give the same `what`.
void require_same_on_all_ranks(World& world, const Fields& fields, const char* what);

}  // namespace trainbench
