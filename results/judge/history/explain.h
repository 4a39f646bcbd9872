// Puts a track's judgement and its shifts into words and figures.
#pragma once

#include <string>

#include "results/judge/history/series.h"
#include "results/report/report.h"

namespace trainbench {

// "2026-03-01".
std::string date_of(const Record& run);

std::string failure_text(const Series& series, const Track& track, const std::string& place);

// For a track whose `retried` is not empty.
std::string retry_text(const Track& track);

// The value, baseline, limit and change, as cells and as data. `tonight` may be null.
void add_figures(const Track* tonight, Finding& finding);

void to_json(JsonOut& json, const Change& change);
std::string change_text(const Change& change);

LineChart chart_of(const Track& track, const std::vector<Change>& changes,
                   const std::string& title);

}  // namespace trainbench
