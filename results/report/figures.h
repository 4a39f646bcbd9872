// The charts and tables of a report, as data.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/text/text.h"
#include "results/record/verdict.h"

namespace trainbench {

struct Grid {
  std::string title;
  Strings columns;
  std::vector<Strings> rows;
};

struct Point {
  double x = 0;
  double y = 0;
};

// Each style differs in shape as well as colour.
enum class Stroke : uint8_t { kDots, kJoinedDots, kCrosses, kLevel, kLimit, kReference };

struct Trace {
  std::string name;  // Traces of one name share an entry in the legend.
  Stroke stroke = Stroke::kDots;
  std::vector<Point> points;
};

struct Marker {
  double x = 0;
  std::string label;
};

struct LineChart {
  std::string title;
  std::string y_label;
  std::string x_label;  // Empty if x is a time.
  std::vector<Trace> traces;
  std::vector<Marker> markers;
};

// Changes from a baseline, as fractions, each against the change at which it would fail.
struct IntervalChart {
  struct Row {
    std::string label;
    Verdict verdict = Verdict::kInconclusive;
    double change = 0;
    std::optional<double> low;
    std::optional<double> high;
    double limit = 0;
  };
  std::string title;
  std::vector<Row> rows;
};

// Times in milliseconds.
struct BarChart {
  struct Bar {
    std::string label;
    double value = 0;
    bool muted = false;
  };
  std::string title;
  std::vector<Bar> bars;
};

using Figure = std::variant<Grid, LineChart, IntervalChart, BarChart>;

struct Section {
  std::string title;
  std::vector<Figure> figures;
};

}  // namespace trainbench
