// Reads SageMaker Debugger's JSON configuration.
#pragma once

#include "harness/capture/settings.h"

namespace trainbench {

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

// Throws InputError, naming the file and line.
CaptureConfiguration read_capture_configuration(const std::string& path, bool is_training);

}  // namespace trainbench
