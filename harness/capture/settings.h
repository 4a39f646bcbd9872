// A capture's parameters, by SageMaker Debugger's names, whether from options or from its JSON.
#pragma once

#include "harness/capture/capture_plan.h"

namespace trainbench {

// Those of the whole run, which each collection's own then override.
struct CaptureSettings {
  Collection collection;
  Strings included;
  bool saves_all = false;

  // These throw InputError.
  void set(const std::string& name, const std::string& value);
  void set(const CaptureParameters& parameters);
};

Strings built_in_collections();
// What a configuration that also serves another framework may hold, and trainbench has no use for.
bool is_foreign_collection(const std::string& name);
bool is_foreign_parameter(const std::string& name);

}  // namespace trainbench
