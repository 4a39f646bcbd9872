#include "results/logs/lines.h"

#include <fmt/chrono.h>
#include <re2/re2.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ctime>
#include <utility>

#include "base/error.h"
#include "base/text/text.h"
#include "base/text/time.h"

namespace trainbench {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// The length of the terminal control sequence that `text` starts with.
size_t escape_length(std::string_view text) {
  if (text.substr(1).starts_with('(')) return 3;
  if (!text.substr(1).starts_with('[')) return 1;
  const auto* end = std::find_if(text.begin() + 2, text.end(), [](char c) { return c >= '@'; });
  return end - text.begin() + 1;
}

void strip_controls(std::string& text) {
  size_t kept = 0;
  for (size_t at = 0; at < text.size();) {
    if (text[at] == '\x1b') {
      at += escape_length(std::string_view(text).substr(at));
    } else if (text[at] == '\b' || text[at] == '\0') {
      ++at;
    } else {
      text[kept++] = text[at++];
    }
  }
  text.resize(kept);
}

// Spares an undated log a regular expression on every line.
bool has_date_dashes(std::string_view text) {
  for (size_t at = text.find('-'); at != kNone && at + 3 < text.size();
       at = text.find('-', at + 1)) {
    if (is_digit(text[at + 1]) && text[at + 3] == '-') return true;
  }
  return false;
}

}  // namespace

Scan& Scan::after(std::string_view word) {
  if (*this) at_ = lowered_.find(word, at_);
  if (*this) at_ += word.size();
  return *this;
}

Scan& Scan::expect(std::string_view word) {
  if (skip(" \t")) at_ = lowered_.substr(at_).starts_with(word) ? at_ + word.size() : kNone;
  return *this;
}

Scan& Scan::skip(std::string_view characters) {
  if (*this) at_ = std::min(lowered_.find_first_not_of(characters, at_), lowered_.size());
  return *this;
}

std::optional<double> Scan::number() {
  if (!skip(" \t")) return std::nullopt;
  const std::string_view text = lowered_.substr(at_);
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  const std::string_view rest(end, text.end());
  const bool word = !std::isfinite(value) && !rest.empty() && rest[0] >= 'a' && rest[0] <= 'z';
  if (error != std::errc() || word) {  // "info" is not infinity.
    at_ = kNone;
    return std::nullopt;
  }
  if (rest.size() > 1 && rest[0] == ',' && is_digit(rest[1])) {
    throw InputError("{} is ambiguous: a number must have a decimal point and no commas",
                     quote(text.substr(0, text.find_first_of(" \t"))));
  }
  at_ += end - text.begin();
  return value;
}

std::optional<int64_t> Scan::count() {
  const auto value = number();
  if (value && *value >= 0 && *value < 1e15) return static_cast<int64_t>(*value);
  return std::nullopt;
}

std::string Scan::until(std::string_view stops) {
  if (!*this) return "";
  const size_t end = std::min(raw_.find_first_of(stops, at_), raw_.size());
  const size_t start = std::exchange(at_, end);
  return std::string(trim(raw_.substr(start, end - start)));
}

void LineSplitter::feed(std::string_view piece) {
  while (!piece.empty()) {
    const size_t length =
        std::ranges::find_if(piece, [](char c) { return c == '\n' || c == '\r'; }) - piece.begin();
    overlong_ = overlong_ || raw_.size() + length > kMaxLineBytes;
    if (!overlong_) raw_ += piece.substr(0, length);
    if (length == piece.size()) return;
    end_line();
    if (piece[length] == '\n') ++number_;
    piece.remove_prefix(length + 1);
  }
}

void LineSplitter::end_line() {
  if (overlong_) {
    ++overlong_lines_;
  } else if (!raw_.empty()) {
    strip_controls(raw_);
    lowered_ = lower(raw_);
    consume_({.raw = raw_, .lowered = lowered_, .number = number_});
  }
  raw_.clear();
  overlong_ = false;
}

std::optional<double> timestamp_of(const Line& line) {
  // Only a launcher's or logger's prefix may come first: a date inside a sentence is about
  // something else.
  static const RE2 pattern(
      R"(^\s*(?:\S{0,60}[:>\]|] ?)?\[?(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(?:[.,]\d+)?)"
      R"((Z| UTC| ?[+-]\d\d:?\d\d)?(?:$|[^\d]))",
      RE2::Latin1);
  const std::string_view head = line.raw.substr(0, 128);
  std::string stamp;
  std::string zone;
  if (!has_date_dashes(head) || !RE2::PartialMatch(std::string(head), pattern, &stamp, &zone)) {
    return std::nullopt;
  }
  const auto time = parse_time(stamp + zone);
  if (!time || !zone.empty()) return time;
  std::tm parts = fmt::gmtime(static_cast<std::time_t>(*time));
  parts.tm_isdst = -1;
  return static_cast<double>(std::mktime(&parts));
}

}  // namespace trainbench
