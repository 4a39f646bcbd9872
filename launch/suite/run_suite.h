// `suite`: a whole night, from its first launch to its verdict and its upload.
#pragma once

#include <string>

#include "launch/suite/night.h"

namespace trainbench {

struct NightOptions {
  std::string results = "results";  // Gets a folder for each night, and is the history.
  std::string upload;               // An S3 URL, which is history too.
  Strings history;                  // Further folders or URLs, which are only read.
  Resume resume = Resume::kIfRecent;
};

// The night's commands, as a script.
std::string dry_run(const Suite& suite, const Plan& plan, const NightOptions& options);

// Shows progress on standard error. After an interruption it judges what there is, and leaves the
// night to be resumed.
Report run_suite(const Suite& suite, const Plan& plan, const NightOptions& options,
                 Expectations expectations);

}  // namespace trainbench
