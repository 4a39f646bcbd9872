// Training jobs on SageMaker: submitting one through the AWS CLI, and running inside it.
#pragma once

#include <functional>
#include <memory>

#include "base/formats/json.h"
#include "launch/job/job.h"

namespace trainbench {

struct SageMakerOptions {
  std::string role;
  std::string s3_output;
  Strings instance_types;  // In order of preference.
  std::string region;
  int volume_gb = 50;
  Strings subnets;
  Strings security_groups;
  double capacity_seconds = 600;
};

// The CreateTrainingJob request. Throws InputError for what SageMaker would refuse.
std::string training_job_request(const JobRequest& request, const SageMakerOptions& options,
                                 const std::string& instance_type);

std::unique_ptr<Platform> sagemaker_platform(const JobRequest& request,
                                             const SageMakerOptions& options);

// Throws InputError unless `run` would take these options; gives the record that it would start.
using RunPlanner = std::function<Record(const RunLine&)>;

// The container's entry point. `empty` lists the options that `run` has. Returns the exit status.
int train(const RunLine& empty, const RunPlanner& plan);

}  // namespace trainbench
