// Dates a track's shifts to the run, and draws the track.
#pragma once

#include <string>
#include <vector>

#include "base/formats/json.h"
#include "results/judge/history/series.h"
#include "results/report/figures.h"

namespace trainbench {

struct Change {
  const Record* before;  // The last run at the old level.
  const Record* after;   // The first at the new one.
  double ratio;          // Of the new level to the old.
};

std::vector<Change> changes_of(const Track& track);

// "2026-03-01".
std::string date_of(const Record& run);

JsonOut change_json(const Change& change);
std::string change_text(const Change& change);

LineChart chart_of(const Track& track, const std::vector<Change>& changes,
                   const std::string& title);

}  // namespace trainbench
