// Training jobs on SageMaker, through the AWS CLI.
#pragma once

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

}  // namespace trainbench
