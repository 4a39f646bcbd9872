// Puts a track's judgement and its shifts into words and figures.
#pragma once

#include <string>

#include "results/judge/history/series.h"
#include "results/report/report.h"

namespace trainbench {

// "2026-03-01".
std::string date_of(const Record& run);

// `place` is the folder, quoted for a shell.
std::string accept_command(const std::string& place, const Strings& ids);

std::string failure_text(const Track& track);

// Why the entry's earlier runs say nothing about its newest.
std::string incomparable_text(const Record& before, const Record& after, const std::string& metric);

// For a track whose `retried` is not empty.
std::string retry_text(const Track& track);

// The value, baseline, limit and change, as cells and as data, and the smallest drop that the limit
// catches. `tonight` may be null.
void add_figures(const Track* tonight, Finding& finding);

void to_json(JsonOut& json, const Change& change);
std::string change_text(const Change& change);

LineChart chart_of(const Track& track, const std::vector<Change>& changes,
                   const std::string& title);

}  // namespace trainbench
