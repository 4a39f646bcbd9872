// `trainbench run` on one rank, from options to a filled-in record.
#pragma once

#include <cstdio>

#include "harness/plan/options.h"
#include "harness/session/session.h"
#include "results/logs/log_printer.h"

namespace trainbench {

// `results` is where rank 0 prints a profile.
void run(Session& session, const RunOptions& options, LogPrinter& log, std::FILE* results);

}  // namespace trainbench
