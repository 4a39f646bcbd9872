#include "results/logs/lines.h"

#include <fmt/chrono.h>
#include <re2/re2.h>

#include <algorithm>
#include <ctime>
#include <utility>

#include "base/text/text.h"
#include "base/text/time.h"
#include "results/logs/unwrap/escapes.h"

namespace trainbench {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kRecentBytes = 32768;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

re2::StringPiece piece_of(std::string_view text) { return {text.begin(), text.size()}; }

// The text with one "0" for each number and one space for each gap.
std::string shape_of(std::string_view text) {
  static const RE2 number(R"(\d[\d.]*)", RE2::Latin1);
  static const RE2 gap(R"([ \t]+)", RE2::Latin1);
  std::string shape(text);
  RE2::GlobalReplace(&shape, number, "0");
  RE2::GlobalReplace(&shape, gap, " ");
  return shape;
}

bool has_open_bracket(std::string_view text) {
  const auto count = [&](std::string_view any) {
    return std::ranges::count_if(text, [&](char c) { return any.find(c) != kNone; });
  };
  return count("([{") > count(")]}");
}

// `recent` has a newline before and after each line.
bool starts_a_longer_line(std::string_view text, std::string_view recent) {
  const std::string start = "\n" + shape_of(text);
  const std::string shapes = shape_of(recent);
  return !trim(text).empty() && shapes.find(start) != kNone && shapes.find(start + "\n") == kNone;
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

Scan& Scan::skip(std::string_view characters) {
  if (*this) at_ = std::min(lowered_.find_first_not_of(characters, at_), lowered_.size());
  return *this;
}

std::optional<int64_t> Scan::count() const {
  const LogValue found = *this ? read_value(raw_.substr(at_), ValueKind::kCount) : LogValue();
  if (found.state != LogValue::State::kFinite) return std::nullopt;
  return static_cast<int64_t>(found.number);
}

std::string Scan::until(std::string_view stops) {
  if (!*this) return "";
  const size_t end = std::min(raw_.find_first_of(stops, at_), raw_.size());
  const size_t start = std::exchange(at_, end);
  return std::string(trim(raw_.substr(start, end - start)));
}

bool Line::is_cut_short() const {
  // A full stop ends a sentence, but may also be part of a name such as "val.loss".
  static const RE2 ending(R"((?:[)\]}%]|[a-z]\.)$)", RE2::Latin1);
  static const RE2 dotted(R"([a-z]\.[a-z].* : .*[.%]$)", RE2::Latin1);
  return open_end && (broken_off || !RE2::PartialMatch(piece_of(raw), ending) ||
                      RE2::PartialMatch(piece_of(raw), dotted));
}

std::string cut_short_message(int64_t line) {
  return fmt::format(
      "line {}: the log stops with no newline, so its last figure may be cut short; if the log is "
      "whole, end it with a newline",
      line);
}

void LineSplitter::feed(std::string_view piece) {
  while (!piece.empty()) {
    const size_t length =
        std::ranges::find_if(piece, [](char c) { return c == '\n' || c == '\r'; }) - piece.begin();
    append(piece.substr(0, length));
    if (length == piece.size()) return;
    end_text(piece[length]);
    piece.remove_prefix(length + 1);
  }
}

void LineSplitter::append(std::string_view text) {
  text_ += text;
  if (text_.size() <= kMaxLineBytes) return;
  // CloudWatch's form of a progress bar is one line of any length.
  end_escaped_lines();
  if (text_.size() <= kMaxLineBytes) return;
  overlong_ = true;
  text_.erase(0, text_.size() - 3);  // What is kept may be the start of an escape.
}

void LineSplitter::end_escaped_lines() {
  size_t start = 0;
  for (size_t at = text_.find("#01"); at != kNone; at = text_.find("#01", at + 1)) {
    const int code = control_at(text_, at);
    if (code != '\n' && code != '\r') continue;
    end_line(std::string_view(text_).substr(start, at - start), static_cast<char>(code));
    start = at + kEscapeBytes;
  }
  text_.erase(0, start);
}

void LineSplitter::end_text(char ending) {
  end_escaped_lines();
  end_line(text_, ending);
  text_.clear();
}

void LineSplitter::finish() {
  end_text('\0');
  writes_.finish([&](std::string_view line, size_t prefix) { give(line, prefix, true); });
}

void LineSplitter::end_line(std::string_view text, char ending) {
  if (std::exchange(overlong_, false) || text.size() > kMaxLineBytes) {
    ++overlong_lines_;
  } else {
    unescape(text, raw_);
    strip_controls(raw_);
    writes_.take(raw_, ending == '\r',
                 [&](std::string_view line, size_t prefix) { give(line, prefix, ending == '\0'); });
  }
  if (ending == '\n') ++number_;
}

void LineSplitter::give(std::string_view prefixed, size_t prefix, bool open_end) {
  const std::string_view raw = prefixed.substr(prefix);
  if (raw.empty()) return;
  const bool broken_off = open_end && (has_open_bracket(raw) || starts_a_longer_line(raw, recent_));
  if (recent_.size() > 2 * kRecentBytes) recent_.erase(0, recent_.size() - kRecentBytes);
  recent_.append(raw.substr(0, 1024)) += '\n';
  lowered_ = lower(raw);
  consume_({.raw = raw,
            .lowered = lowered_,
            .number = number_,
            .prefixed = prefixed,
            .open_end = open_end,
            .broken_off = broken_off});
}

std::optional<double> timestamp_of(const Line& line) {
  static const std::string date = R"((\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(?:[.,]\d+)?)"
                                  R"((Z| UTC| ?[+-]\d\d:?\d\d)?(?:$|[^\d]))";
  static const RE2 anywhere(date, RE2::Latin1);
  // Only a launcher's or logger's prefix may come first: a date inside a sentence is about
  // something else.
  static const RE2 at_start(R"(^\s*(?:\S{0,60}[:>\]|] ?)?\[?)" + date, RE2::Latin1);
  std::string stamp;
  std::string zone;
  const auto finds = [&](const RE2& pattern, std::string_view text) {
    return has_date_dashes(text) && RE2::PartialMatch(piece_of(text), pattern, &stamp, &zone);
  };
  if (!finds(anywhere, line.prefixed.substr(0, line.prefixed.size() - line.raw.size())) &&
      !finds(at_start, line.raw.substr(0, 128))) {
    return std::nullopt;
  }
  const auto time = parse_time(stamp + zone);
  if (!time || !zone.empty()) return time;
  std::tm parts = fmt::gmtime(static_cast<std::time_t>(*time));
  parts.tm_isdst = -1;
  return static_cast<double>(std::mktime(&parts));
}

}  // namespace trainbench
