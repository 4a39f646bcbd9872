// Draws figures as HTML and inline SVG, in the classes of report.css.
#pragma once

#include <string>

#include "results/report/figures.h"

namespace trainbench {

std::string to_html(const LineChart& chart);
std::string to_html(const IntervalChart& chart);
std::string to_html(const BarChart& chart);

// The verdict's name with a symbol, so that it reads without colour.
std::string badge(Verdict verdict);

}  // namespace trainbench
