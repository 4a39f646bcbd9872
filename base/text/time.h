// Dates and durations as text. A time is seconds since 1970 in UTC.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace trainbench {

inline constexpr double kSecondsPerDay = 86400;

double current_time();

// "2026-03-01T02:00:00Z", to the whole second.
std::string format_time(double time);

// ISO 8601, with `T` or a space before the time; UTC unless it has an offset. Or the ten digits of
// `date +%s`.
std::optional<double> parse_time(std::string_view text);

// Seconds, from "90", "90s", "500ms", "45m", "1.5h", "2d" or "1h30m".
std::optional<double> parse_duration(std::string_view text);

// In the largest unit that keeps it readable: "45s", "20.5h".
std::string format_duration(double seconds);

}  // namespace trainbench
