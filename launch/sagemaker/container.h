// What SageMaker tells a training container, and the folders that it gives it.
#pragma once

#include <filesystem>

#include "launch/job/run_line.h"

namespace trainbench {

// /opt/ml, or SAGEMAKER_BASE_DIR.
struct ContainerFolders {
  ContainerFolders();

  std::filesystem::path base;
  std::filesystem::path config = base / "input/config";
  std::filesystem::path channels = base / "input/data";
  std::filesystem::path model = base / "model";
  std::filesystem::path checkpoints = base / "checkpoints";
  std::filesystem::path record = base / "output/data/record.json";
  std::filesystem::path failure = base / "output/failure";
};

struct Resources {
  std::string host;
  Strings hosts;  // Sorted; the first leads.
  std::string interface;
  std::string instance_type;

  [[nodiscard]] bool leads() const { return host == hosts.front(); }
};

// Without resourceconfig.json, this host is alone. Throws InputError.
Resources read_resources(const ContainerFolders& folders);

// Points the run's inputs at the channels, and its outputs at the folders that are uploaded.
// Returns the channels that nothing reads.
Strings connect_folders(const ContainerFolders& folders, RunLine& run);

// The GPUs that this container may use.
int count_gpus();

}  // namespace trainbench
