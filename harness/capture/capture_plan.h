// Which tensors a run captures, and when: from options, or from SageMaker Debugger's JSON.
#pragma once

#include <limits>
#include <set>

#include "base/text/text.h"

namespace trainbench {

using CaptureParameters = std::vector<std::pair<std::string, std::string>>;

struct CaptureOptions {
  std::string folder;
  std::string config;
  CaptureParameters parameters;  // By their names in the configuration, over which they win.
};

struct Collection {
  std::string name;
  Strings patterns;  // Tensors whose names match one of these belong too.
  int64_t interval = 500;
  int64_t start_step = 0;  // These two bound the interval's multiples, and not `steps`.
  int64_t end_step = std::numeric_limits<int64_t>::max();
  std::set<int64_t> steps;
  bool has_all_workers = false;
  Strings reductions;
  bool keeps_tensors = false;  // Beside their reductions.

  // `kind` is the built-in collection that the tensor is in.
  [[nodiscard]] bool holds(const std::string& tensor, std::string_view kind) const;
  [[nodiscard]] bool saves(int64_t step, int rank) const;
};

struct CapturePlan {
  std::string folder;
  std::vector<Collection> collections;
  Strings notes;  // On what the configuration asks for and will not get.
};

// Nothing if no capture was asked for. Throws InputError.
std::optional<CapturePlan> plan_capture(const CaptureOptions& options, bool is_training);

}  // namespace trainbench
