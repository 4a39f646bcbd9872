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

struct CaptureConfiguration {
  struct Entry {
    std::string name;
    CaptureParameters parameters;
  };

  std::string folder;
  CaptureParameters hook;
  std::vector<Entry> collections;
  Strings notes;
};

// From SageMaker Debugger's JSON. Throws InputError, naming the file and line.
CaptureConfiguration read_capture_configuration(const std::string& path, bool is_training);

}  // namespace trainbench
