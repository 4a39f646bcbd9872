// The options and the ending that `job` has on every platform.
#pragma once

#include "cli/command.h"
#include "launch/job/job.h"
#include "thresholds/table.h"

namespace trainbench {

// NAME=VALUE, with the name's letter case kept.
std::pair<std::string, std::string> read_exact_assignment(const std::string& text);

class JobOptions {
 public:
  void declare(Command& command);

  // Checks the run's options, and completes them from the job's and the job's from them.
  JobRequest request();
  // The same, for a platform that must be told how many GPUs and ranks a node is to have.
  JobRequest request_with_devices();

  [[nodiscard]] const Strings& instance_types() const { return instance_types_; }

  // Printed once nothing is left to refuse.
  void warn(std::string warning) { warnings_.push_back(std::move(warning)); }

  // Prints the specification, or submits it and judges the record. Returns the exit status.
  int carry_out(Platform& platform, const JobRequest& request) const;

 private:
  void share_identity(JobRequest& request);

  JobRequest request_;
  Strings words_;
  Strings instance_types_;
  std::optional<int> gpus_per_node_;
  std::optional<double> timeout_seconds_;
  std::string output_;
  bool submits_ = false;
  Thresholds thresholds_;
  Strings warnings_;
};

}  // namespace trainbench
