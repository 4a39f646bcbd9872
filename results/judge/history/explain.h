// Puts the judgement of a series' newest night into words and figures.
#pragma once

#include <string>

#include "results/judge/history/series.h"
#include "results/report/report.h"

namespace trainbench {

std::string failure_text(const Series& series, const Track& track, const std::string& place);

// For a track whose `retried` is not empty.
std::string retry_text(const Track& track);

// The value, baseline, limit and change, as cells and as data. `tonight` may be null.
void add_figures(const Track* tonight, Finding& finding);

}  // namespace trainbench
