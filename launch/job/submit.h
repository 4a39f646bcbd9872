// Submits a job, waits for it, recovers its record and cleans up, on any platform.
#pragma once

#include <cstdio>

#include "launch/job/job.h"

namespace trainbench {

// Copies the job's log to `log` as it grows. Always writes a record to `output`, and returns it:
// the run's own, or `planned` marked with why there is none. Throws InputError, after that, if
// the platform's client cannot be started.
Record submit_job(Platform& platform, const JobRequest& request, const Record& planned,
                  RecordOutput& output, std::FILE* log);

}  // namespace trainbench
