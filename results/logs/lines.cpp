#include "results/logs/lines.h"

#include <fmt/chrono.h>
#include <re2/re2.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <ctime>
#include <utility>

#include "base/text/text.h"
#include "base/text/time.h"

namespace trainbench {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kEscapeBytes = 4;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

re2::StringPiece piece_of(std::string_view text) { return {text.begin(), text.size()}; }

// The byte that the "#ooo" at `at` spells; -1 if there is none.
int octal_at(std::string_view text, size_t at) {
  if (at + kEscapeBytes > text.size() || text[at] != '#') return -1;
  int code = 0;
  for (const char digit : text.substr(at + 1, 3)) {
    if (digit < '0' || digit > '7') return -1;
    code = 8 * code + digit - '0';
  }
  return code;
}

// The same for a control character, unless it numbers something, as in "Epoch #011: ".
int control_at(std::string_view text, size_t at) {
  const int code = octal_at(text, at);
  if (code < 0 || code >= ' ') return -1;
  if (at == 0 || text[at - 1] != ' ') return code;
  static const RE2 counted(
      R"((?i)\b(?:epoch|step|iter|iteration|batch|run|trial|round|fold|episode|attempt|job|build)"
      R"(|test|task|rank|worker|node|gpu|device) $)",
      RE2::Latin1);
  static const RE2 number_ends(R"(^\d*(?:$|[\s:,;/)\]|]|\.(?:$|\D)|#0))", RE2::Latin1);
  const size_t before = std::min<size_t>(at, 12);
  const bool is_text = RE2::PartialMatch(piece_of(text.substr(at - before, before)), counted) &&
                       RE2::PartialMatch(piece_of(text.substr(at + kEscapeBytes, 8)), number_ends);
  return is_text ? -1 : code;
}

// How many escapes from `at` spell one character of UTF-8, which "#342" alone does not.
size_t escaped_character_at(std::string_view text, size_t at) {
  const int lead = octal_at(text, at);
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t bytes = std::countl_one(static_cast<uint8_t>(lead));
  for (size_t i = 1; i < bytes; ++i) {
    if (octal_at(text, at + i * kEscapeBytes) >> 6 != 2) return 0;
  }
  return bytes;
}

void unescape(std::string_view text, std::string& plain) {
  plain.clear();
  size_t copied = 0;
  for (size_t at = text.find('#'); at != kNone; at = text.find('#', std::max(copied, at + 1))) {
    const size_t count = control_at(text, at) >= 0 ? 1 : escaped_character_at(text, at);
    plain += text.substr(copied, at - copied);
    for (copied = at; copied < at + count * kEscapeBytes; copied += kEscapeBytes) {
      plain += static_cast<char>(octal_at(text, copied));
    }
  }
  plain += text.substr(copied);
}

// mpirun tags each write, so a line that was written in parts has its tag inside it too.
void drop_repeated_tag(std::string& text, size_t prefix) {
  const size_t end = std::string_view(text).substr(0, prefix).rfind(">:");
  if (end == kNone || text.find("]<std", prefix) == kNone) return;
  const size_t start = text.rfind('[', end);
  if (start == kNone || end - start > 200) return;
  const std::string tag = text.substr(start, end + 2 - start);
  std::string joined = text.substr(0, prefix);
  size_t copied = prefix;
  for (size_t at = text.find(tag, copied); at != kNone; at = text.find(tag, copied)) {
    joined.append(text, copied, at - copied);
    copied = at + tag.size();
  }
  text = joined.append(text, copied);
}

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

std::optional<double> Scan::value(ValueKind kind) {
  if (!*this) return std::nullopt;
  const LogValue found = read_value(raw_.substr(at_), kind);
  if (found.state == LogValue::State::kAmbiguous) refuse_ambiguous(raw_.substr(at_), found);
  at_ = found.state == LogValue::State::kAbsent ? kNone : at_ + found.length;
  return *this ? std::optional(found.number) : std::nullopt;
}

std::optional<int64_t> Scan::count() {
  const auto number = value(ValueKind::kCount);
  if (number && std::isfinite(*number)) return static_cast<int64_t>(*number);
  return std::nullopt;
}

std::string Scan::until(std::string_view stops) {
  if (!*this) return "";
  const size_t end = std::min(raw_.find_first_of(stops, at_), raw_.size());
  const size_t start = std::exchange(at_, end);
  return std::string(trim(raw_.substr(start, end - start)));
}

bool Line::is_cut_short() const {
  if (!open_end) return false;
  const auto count = [&](std::string_view any) {
    return std::ranges::count_if(raw, [&](char c) { return any.find(c) != kNone; });
  };
  static const RE2 ending(R"((?:[)\]}%]|[a-z]\.)$)", RE2::Latin1);
  return count("([{") > count(")]}") || !RE2::PartialMatch(piece_of(raw), ending);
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
    end_text(false);
    if (piece[length] == '\n') ++number_;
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
    end_line(std::string_view(text_).substr(start, at - start), false);
    if (code == '\n') ++number_;
    start = at + kEscapeBytes;
  }
  text_.erase(0, start);
}

void LineSplitter::end_text(bool open_end) {
  end_escaped_lines();
  end_line(text_, open_end);
  text_.clear();
}

void LineSplitter::end_line(std::string_view text, bool open_end) {
  if (std::exchange(overlong_, false) || text.size() > kMaxLineBytes) {
    ++overlong_lines_;
    return;
  }
  if (text.empty()) return;
  unescape(text, raw_);
  strip_controls(raw_);
  const size_t prefix = prefix_length(raw_);
  drop_repeated_tag(raw_, prefix);
  const std::string_view raw = std::string_view(raw_).substr(prefix);
  if (raw.empty()) return;
  lowered_ = lower(raw);
  consume_(
      {.raw = raw, .lowered = lowered_, .number = number_, .prefixed = raw_, .open_end = open_end});
}

size_t prefix_length(std::string_view text) {
  static const RE2 pattern(
      // mpirun and horovodrun, perhaps with a time.
      R"((?:(?:\w{3} \w{3} [ \d]\d [\d:]{8} \d{4})?\[[^\]\s]+\]<std(?:out|err|diag)>:)"
      // srun, torchrun, kubectl and Docker Compose.
      R"(| *\d{1,5}: |\[(?:rank|default)\d+\]:|\[pod/[^\]\s]+\] |[\w.-]+[-_]\d+ +\| )"
      // A timestamp, syslog's header, and Python's default logger.
      R"(|\[?\d{4}-\d\d-\d\d[T ][\d:]{8}(?:[.,]\d+)?(?:Z| UTC| ?[+-]\d\d:?\d\d)?\]?:?[ \t])"
      R"(|\w{3} [ \d]\d [\d:]{8} \S+ [^\s:]+: |(?:DEBUG|INFO|WARNING|ERROR):[\w.]+:)+)",
      RE2::Latin1);
  re2::StringPiece rest = piece_of(text);
  RE2::Consume(&rest, pattern);
  return text.size() - rest.size();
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
