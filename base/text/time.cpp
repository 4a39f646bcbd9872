#include "base/text/time.h"

#include <fmt/chrono.h>
#include <re2/re2.h>

#include <array>
#include <chrono>
#include <cmath>
#include <ctime>

#include "base/text/text.h"

namespace trainbench {

double current_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string format_time(double time) {
  return fmt::format("{:%FT%TZ}", fmt::gmtime(static_cast<std::time_t>(std::floor(time))));
}

// By a pattern, since strptime and date::parse would take "26-03-01" for the year 26.
std::optional<double> parse_time(std::string_view text) {
  const double since_1970 = parse_real(text).value_or(0);
  if (since_1970 >= 1e9 && since_1970 < 1e10) return since_1970;
  static const RE2 pattern(
      R"((?i)(\d{4})-(\d\d)-(\d\d)(?:[T ]([01]\d|2[0-3]):([0-5]\d)(?::([0-6]\d)(?:[.,](\d+))?)?)"
      R"( ?(?:Z|UTC|([+-])([01]\d):?([0-5]\d)?)?)?)");
  int year = 0;
  unsigned month = 0;
  unsigned day = 0;
  std::array<std::string, 7> parts;  // As text, since an absent part is no number.
  auto& [hours, minutes, seconds, fraction, sign, offset_hours, offset_minutes] = parts;
  if (!RE2::FullMatch(std::string(trim(text)), pattern, &year, &month, &day, &hours, &minutes,
                      &seconds, &fraction, &sign, &offset_hours, &offset_minutes)) {
    return std::nullopt;
  }
  const auto date = std::chrono::year(year) / std::chrono::month(month) / std::chrono::day(day);
  // The bounds leave any offset room to stay within four digits.
  if (!date.ok() || year < 1 || year > 9998) return std::nullopt;
  const auto number = [](const std::string& digits) { return parse_real(digits).value_or(0); };
  const double offset = 3600 * number(offset_hours) + 60 * number(offset_minutes);
  const auto days = static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count());
  return kSecondsPerDay * days + 3600 * number(hours) + 60 * number(minutes) + number(seconds) +
         number("0." + fraction) + (sign == "-" ? offset : -offset);
}

std::optional<double> parse_duration(std::string_view text) {
  if (const auto seconds = parse_real(text)) {
    return std::isfinite(*seconds) && *seconds >= 0 ? seconds : std::nullopt;
  }
  static const RE2 term(R"((\d{1,12}(?:\.\d+)?) ?(ms|s|min|m|h|d) ?)");
  const std::string lowered = lower(trim(text));
  re2::StringPiece rest(lowered);
  double total = 0;
  double amount = 0;
  std::string unit;
  while (RE2::Consume(&rest, term, &amount, &unit)) {
    if (unit == "ms") amount /= 1000;
    if (unit == "m" || unit == "min") amount *= 60;
    if (unit == "h") amount *= 3600;
    if (unit == "d") amount *= kSecondsPerDay;
    total += amount;
  }
  if (lowered.empty() || !rest.empty()) return std::nullopt;
  return total;
}

std::string format_duration(double seconds) {
  if (seconds >= 3 * kSecondsPerDay) return fmt::format("{:.4g}d", seconds / kSecondsPerDay);
  if (seconds >= 3600) return fmt::format("{:.3g}h", seconds / 3600);
  if (seconds >= 120) return fmt::format("{:.3g}m", seconds / 60);
  return fmt::format("{:.3g}s", seconds);
}

}  // namespace trainbench
