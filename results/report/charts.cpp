// Draws charts. Positions are percentages and text is never scaled, so any width needs no script.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/text/time.h"
#include "results/report/report.h"

namespace trainbench {
namespace {

struct Axis {
  double low = INFINITY;
  double high = -INFINITY;

  void include(double value) {
    if (!std::isfinite(value)) return;
    low = std::min(low, value);
    high = std::max(high, value);
  }

  // Leaves `share` of the range free at each end, or `least` if that is more.
  void pad(double share, double least) {
    if (low > high) low = high = 0;
    const double room = std::max({share * (high - low), least, 1e-9});
    low -= room;
    high += room;
  }

  [[nodiscard]] double percent(double value) const {
    const double share = (value - low) / (high - low);
    return std::isnan(share) ? 0 : 100 * std::clamp(share, 0.0, 1.0);
  }

  // At most `most` round values, in whole `unit`s if that is given.
  [[nodiscard]] std::vector<double> ticks(int most, double unit = 0) const {
    const double scale = unit > 0 ? unit : 1;
    const double rough = std::max((high - low) / most, unit) / scale;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    double step = 10 * power * scale;
    for (const double multiple : {5, 2, 1}) {
      if (multiple * power >= rough) step = multiple * power * scale;
    }
    std::vector<double> values;
    const double first = std::ceil(low / step);
    for (int i = 0; i <= most && (first + i) * step <= high; ++i)
      values.push_back((first + i) * step);
    return values;
  }
};

const char* class_of(Stroke stroke) {
  constexpr std::array kClasses{"dots", "joined", "crosses", "level", "limit", "reference"};
  return kClasses.at(static_cast<size_t>(stroke));
}

// Lines are drawn in a stretched 100 x 100 box, with strokes that do not stretch. A dot is a line
// of no length with round ends.
std::string draw(const Trace& trace, const Axis& x, const Axis& y) {
  std::string line;
  std::string dots;
  std::string crosses;
  for (const Point& point : trace.points) {
    const double left = x.percent(point.x);
    const double top = 100 - y.percent(point.y);
    line += fmt::format("{}{:.2f} {:.2f}", line.empty() ? 'M' : 'L', left, top);
    dots += fmt::format("M{:.2f} {:.2f}h0", left, top);
    if (trace.stroke != Stroke::kCrosses) continue;
    crosses += fmt::format(
        R"(<svg x="{:.2f}%" y="{:.2f}%"><path class="crosses" d="M-5-5L5 5M5-5L-5 5"/></svg>)",
        left, top);
  }
  if (trace.stroke == Stroke::kCrosses) return crosses;
  std::string paths;
  if (trace.stroke != Stroke::kDots)
    paths = fmt::format(R"(<path class="{}" d="{}"/>)", class_of(trace.stroke), line);
  if (trace.stroke == Stroke::kDots || trace.stroke == Stroke::kJoinedDots) {
    paths += fmt::format(R"(<path class="dots{}" d="{}"/>)",
                         trace.points.size() > 120 ? " many" : "", dots);
  }
  return R"(<svg viewBox="0 0 100 100" preserveAspectRatio="none">)" + paths + "</svg>";
}

std::string legend(const LineChart& chart) {
  std::string html = R"(<p class="legend">)";
  Strings seen;
  const Axis unit{.low = 0, .high = 1};
  for (const Trace& trace : chart.traces) {
    if (includes(seen, trace.name)) continue;
    seen.push_back(trace.name);
    Trace sample{.stroke = trace.stroke, .points = {{0, 0.5}, {1, 0.5}}};
    if (trace.stroke == Stroke::kDots || trace.stroke == Stroke::kCrosses)
      sample.points = {{0.7, 0.5}};
    html += fmt::format(R"(<span><svg aria-hidden="true">{}</svg>{}</span>)",
                        draw(sample, unit, unit), escape_markup(trace.name));
  }
  return html + "</p>";
}

std::string vertical(const char* style, double percent) {
  return fmt::format(R"(<line class="{0}" x1="{1:.2f}%" x2="{1:.2f}%" y1="0" y2="100%"/>)", style,
                     percent);
}

std::string label_below(double percent, const std::string& text) {
  return fmt::format(R"(<text x="{:.2f}%" y="100%" dy="16" text-anchor="middle">{}</text>)",
                     percent, escape_markup(text));
}

std::string grid(const LineChart& chart, const Axis& x, const Axis& y) {
  std::string svg;
  for (const double tick : y.ticks(7)) {
    svg += fmt::format(R"(<line class="grid" x1="0" x2="100%" y1="{0:.2f}%" y2="{0:.2f}%"/>)"
                       R"(<text x="-6" y="{0:.2f}%" dy="4" text-anchor="end">{1}</text>)",
                       100 - y.percent(tick), show_number(tick + 0.0));
  }
  const bool is_time = chart.x_label.empty();
  for (const double tick : is_time ? x.ticks(4, kSecondsPerDay) : x.ticks(8, 1)) {
    // A date at the very edge would be cut off on a phone.
    if (is_time && x.percent(tick) > 94) continue;
    svg += vertical("grid", x.percent(tick));
    svg += label_below(x.percent(tick),
                       is_time ? format_time(tick).substr(0, 10) : show_number(tick + 0.0));
  }
  // The newest comes first, so that the older label is dropped where two would overlap.
  double free_below = INFINITY;
  for (size_t i = chart.markers.size(); i-- > 0;) {
    const double at = x.percent(chart.markers[i].x);
    svg += vertical("shift", at);
    if (at > free_below) continue;
    svg += fmt::format(R"(<text class="note" x="{:.2f}%" y="-5" text-anchor="middle">{}</text>)",
                       at, escape_markup(chart.markers[i].label));
    free_below = at - 16;
  }
  return svg;
}

std::string interval_marks(const IntervalChart::Row& row, const Axis& axis) {
  std::string svg =
      vertical("reference", axis.percent(0)) + vertical("limit", axis.percent(row.limit));
  if (row.low && row.high) {
    svg += fmt::format(R"(<line class="interval" x1="{:.2f}%" x2="{:.2f}%" y1="50%" y2="50%"/>)",
                       axis.percent(*row.low), axis.percent(*row.high));
  }
  return svg + fmt::format(R"(<circle cx="{:.2f}%" cy="50%" r="5"/>)", axis.percent(row.change));
}

}  // namespace

std::string badge(Verdict verdict) {
  const char* symbol = "!";
  if (verdict == Verdict::kPass) symbol = "&#10003;";
  if (verdict == Verdict::kFail) symbol = "&#10005;";
  if (verdict == Verdict::kInconclusive) symbol = "?";
  return fmt::format(R"(<b class="badge {0}">{1} {0}</b>)", name_of(verdict), symbol);
}

std::string to_html(const LineChart& chart) {
  Axis x;
  Axis y;
  for (const Trace& trace : chart.traces) {
    for (const Point& point : trace.points) {
      x.include(point.x);
      y.include(point.y);
    }
  }
  x.pad(0.03, chart.x_label.empty() ? kSecondsPerDay / 2 : 0.1);
  y.pad(0.08, 0.002 * std::abs(y.high));
  std::string svg = grid(chart, x, y);
  for (const Trace& trace : chart.traces) svg += draw(trace, x, y);
  const std::string axes = escape_markup(
      fmt::format("{} by {}", chart.y_label, chart.x_label.empty() ? "date" : chart.x_label));
  return fmt::format(
      R"(<figure><figcaption>{}<small>{}</small></figcaption>)"
      R"(<div class="plot"><svg role="img" aria-label="{}">{}</svg></div>{}</figure>)",
      escape_markup(chart.title), axes, axes, svg, legend(chart));
}

std::string to_html(const IntervalChart& chart) {
  Axis axis{.low = 0, .high = 0};
  for (const IntervalChart::Row& row : chart.rows) {
    // One wild interval must not squash the others; it runs off the edge.
    for (const double value : {row.change, row.limit, row.low.value_or(0), row.high.value_or(0)}) {
      axis.include(std::clamp(value, -1.0, std::max(1.0, std::min(row.change, 10.0))));
    }
  }
  axis.pad(0.08, 0.002);
  std::string html;
  for (const IntervalChart::Row& row : chart.rows) {
    std::string range;
    if (row.low && row.high)
      range = fmt::format(" ({} to {})", show_change(*row.low), show_change(*row.high));
    html += fmt::format(R"(<div class="row"><p>{} {} <span class="figure">{}{}</span></p>)"
                        R"(<svg aria-hidden="true">{}</svg></div>)",
                        badge(row.verdict), escape_markup(row.label), show_change(row.change),
                        range, interval_marks(row, axis));
  }
  std::string scale;
  for (const double tick : axis.ticks(6))
    scale += label_below(axis.percent(tick), show_number(100 * tick + 0.0) + "%");
  return fmt::format(
      R"(<figure class="wide"><figcaption>{}<small>The dashed line is the limit</small></figcaption>)"
      R"({}<div class="row scale"><p></p><svg aria-hidden="true">{}</svg></div></figure>)",
      escape_markup(chart.title), html, scale);
}

std::string to_html(const BarChart& chart) {
  Axis axis{.low = 0, .high = 0};
  for (const BarChart::Bar& bar : chart.bars) axis.include(bar.value);
  std::string html;
  for (const BarChart::Bar& bar : chart.bars) {
    html += fmt::format(
        R"(<span>{}</span><span><i class="{}" style="width:{:.1f}%"></i></span>)"
        R"(<span class="figure">{} ms</span>)",
        escape_markup(bar.label), bar.muted ? "hollow" : "solid", axis.percent(bar.value),
        bar.value < 1000 ? fmt::format("{:.4g}", bar.value) : show_number(std::round(bar.value)));
  }
  return fmt::format(R"(<figure><figcaption>{}</figcaption><div class="bars">{}</div></figure>)",
                     escape_markup(chart.title), html);
}

}  // namespace trainbench
