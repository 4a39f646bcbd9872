// A fixed limit on a drop, for a series too young or too noisy for prediction limits to catch one.
#pragma once

#include "results/judge/history/series.h"

namespace trainbench {

// Holds the newest runs to within the fraction `most` of the earlier ones. It can fail a night that
// passed, and decide one that was inconclusive. docs/suites.md has the method.
void cap_slowdown(const Series& series, double most, Track& track);

}  // namespace trainbench
