// Cuts a log into clean lines in constant memory, and scans a line for words and numbers.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace trainbench {

// A position in a line. Once a step fails, so does every later one.
class Scan {
 public:
  Scan(std::string_view raw, std::string_view lowered) : raw_(raw), lowered_(lowered) {}

  // Words are given in lower case, and match any case.
  // Moves past the next `word`, wherever it is.
  Scan& after(std::string_view word);
  // Moves past `word`, which must come next but for spaces.
  Scan& expect(std::string_view word);
  // Moves past any of `characters`.
  Scan& skip(std::string_view characters);
  // Reads the number that comes next but for spaces. Throws InputError for "1,234" or "945,2".
  std::optional<double> number();
  // A number that can be a count.
  std::optional<int64_t> count();
  // The trimmed text, in its own case, up to any of `stops` or the end of the line.
  std::string until(std::string_view stops = "");

  explicit operator bool() const { return at_ != std::string_view::npos; }

 private:
  std::string_view raw_;
  std::string_view lowered_;
  size_t at_ = 0;
};

// A line without colour codes. Prefixes stay: scans start anywhere in it.
struct Line {
  std::string_view raw;
  std::string_view lowered;
  int64_t number = 0;

  [[nodiscard]] Scan after(std::string_view word) const { return Scan(raw, lowered).after(word); }
  [[nodiscard]] bool has(std::string_view word) const {
    return lowered.find(word) != std::string_view::npos;
  }
};

class LineSplitter {
 public:
  static constexpr size_t kMaxLineBytes = size_t{1} << 20;

  explicit LineSplitter(std::function<void(const Line&)> consume) : consume_(std::move(consume)) {}

  // A carriage return ends a line too, so each state of a progress bar is one.
  void feed(std::string_view piece);
  void finish() { end_line(); }

  // Lines over the limit are skipped: a part of one could hold a part of a number.
  [[nodiscard]] int64_t overlong_lines() const { return overlong_lines_; }

 private:
  void end_line();

  std::function<void(const Line&)> consume_;
  std::string raw_;
  std::string lowered_;
  bool overlong_ = false;
  int64_t number_ = 1;
  int64_t overlong_lines_ = 0;
};

// The time that a line is stamped with. One without a zone is in this machine's.
std::optional<double> timestamp_of(const Line& line);

}  // namespace trainbench
