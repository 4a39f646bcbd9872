// Cuts a log into clean lines in constant memory, and scans a line for words and numbers.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "results/logs/unwrap/prefixes.h"
#include "results/logs/values.h"

namespace trainbench {

// A position in a line. Once a step fails, so does every later one.
class Scan {
 public:
  Scan(std::string_view raw, std::string_view lowered) : raw_(raw), lowered_(lowered) {}

  // Words are given in lower case, and match any case.
  // Moves past the next `word`, wherever it is.
  Scan& after(std::string_view word);
  // Moves past any of `characters`.
  Scan& skip(std::string_view characters);
  // The whole number that comes next.
  [[nodiscard]] std::optional<int64_t> count() const;
  // The trimmed text, in its own case, up to any of `stops` or the end of the line.
  std::string until(std::string_view stops = "");

  explicit operator bool() const { return at_ != std::string_view::npos; }

 private:
  std::string_view raw_;
  std::string_view lowered_;
  size_t at_ = 0;
};

// A line as its program printed it, without colour codes or escapes.
struct Line {
  // Launchers' tags, timestamps and "INFO:root:" are gone, but another logger's prefix may remain.
  std::string_view raw;
  std::string_view lowered;
  int64_t number = 0;
  std::string_view prefixed;  // `raw` with what was taken from its start.
  bool open_end = false;      // The log stops here, with no newline.
  // It does so with a bracket open, or where an earlier line that started alike went on.
  bool broken_off = false;

  // Whether the log seems to stop in the middle of this line, so that nothing in it is certain.
  [[nodiscard]] bool is_cut_short() const;
  [[nodiscard]] Scan after(std::string_view word) const { return Scan(raw, lowered).after(word); }
  [[nodiscard]] bool has(std::string_view word) const {
    return lowered.find(word) != std::string_view::npos;
  }
};

// What to tell the user when a figure comes from such a line.
std::string cut_short_message(int64_t line);

class LineSplitter {
 public:
  static constexpr size_t kMaxLineBytes = size_t{1} << 20;

  explicit LineSplitter(std::function<void(const Line&)> consume) : consume_(std::move(consume)) {}

  // A carriage return ends a line too, so each state of a progress bar is one. The "#011" and
  // "#015" with which CloudWatch and rsyslog write control characters count as those.
  void feed(std::string_view piece);
  void finish();

  // Lines over the limit are skipped: a part of one could hold a part of a number.
  [[nodiscard]] int64_t overlong_lines() const { return overlong_lines_; }

 private:
  void append(std::string_view text);
  void end_escaped_lines();
  // `ending` is a newline, a carriage return, or NUL at the end of the log.
  void end_text(char ending);
  void end_line(std::string_view text, char ending);
  void give(std::string_view prefixed, size_t prefix, bool open_end);

  std::function<void(const Line&)> consume_;
  std::string text_;  // Since the last real line ending; it may hold escaped ones.
  std::string raw_;
  std::string lowered_;
  std::string recent_ = "\n";  // The starts of the latest lines.
  TaggedWrites writes_;
  bool overlong_ = false;
  int64_t number_ = 1;
  int64_t overlong_lines_ = 0;
};

// The time that a line is stamped with. One without a zone is in this machine's.
std::optional<double> timestamp_of(const Line& line);

}  // namespace trainbench
