#include "base/text/text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <charconv>
#include <cmath>
#include <numeric>

namespace trainbench {
namespace {

constexpr size_t kLongestQuoted = 120;

template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

// Swapping two neighbours counts as one edit.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::vector<size_t>> cost(from.size() + 1, std::vector<size_t>(to.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (size_t i = 1; i <= from.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      const size_t replaced = cost[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
      cost[i][j] = std::min({replaced, cost[i - 1][j] + 1, cost[i][j - 1] + 1});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost.back().back();
}

// The length of the printable character that `text` starts with, or 0.
size_t printable_length(std::string_view text) {
  const char* end = text.begin();
  const uint32_t code = boost::locale::utf::utf_traits<char>::decode(end, text.end());
  const bool is_control = code < 0x20 || (code >= 0x7F && code < 0xA0);
  // XML forbids U+FFFE and U+FFFF, and the decoder's errors lie past the last code point.
  const bool is_invalid = code == 0xFFFE || code == 0xFFFF || code > 0x10FFFF;
  return is_control || is_invalid ? 0 : end - text.begin();
}

}  // namespace

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n\f\v";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return "";
  return text.substr(first, text.find_last_not_of(kSpace) + 1 - first);
}

Strings split(std::string_view text, char separator) {
  Strings pieces;
  while (true) {
    const size_t end = text.find(separator);
    pieces.emplace_back(trim(text.substr(0, end)));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::string join(const Strings& pieces, std::string_view separator) {
  return fmt::format("{}", fmt::join(pieces, separator));
}

bool includes(const Strings& list, std::string_view item) {
  return std::ranges::find(list, item) != list.end();
}

std::optional<double> parse_real(std::string_view text) { return parse_number<double>(text); }
std::optional<int64_t> parse_integer(std::string_view text) { return parse_number<int64_t>(text); }

bool wildcard_match(std::string_view pattern, std::string_view text) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  text.remove_prefix(star);
  while (true) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == std::string_view::npos) return text.ends_with(pattern);
    // The earliest place for a middle piece leaves the most room for the rest.
    const size_t found = text.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    text.remove_prefix(found + star);
  }
}

std::string suggestion(std::string_view name, const Strings& names) {
  const std::string typed = lower(name.substr(0, kLongestQuoted));
  const std::string* nearest = nullptr;
  size_t least = std::max<size_t>(2, typed.size() / 2) + 1;
  for (const std::string& candidate : names) {
    const size_t distance = edit_distance(typed, lower(candidate.substr(0, kLongestQuoted)));
    // Letters are left out more often than added, so a tie goes to the longer name.
    const bool longer = nearest != nullptr && candidate.size() > nearest->size();
    if (distance < least || (distance == least && longer)) {
      least = distance;
      nearest = &candidate;
    }
  }
  return nearest != nullptr ? fmt::format("; did you mean {}?", quote(*nearest)) : "";
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length > 0) {
      result += text.substr(0, length);
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string slug(std::string_view text) {
  std::string result = lower(trim(text).substr(0, 40));
  std::ranges::replace_if(result, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  return result;
}

std::string quote(std::string_view text) {
  return fmt::format("'{}{}'", printable(text.substr(0, kLongestQuoted)),
                     text.size() > kLongestQuoted ? "..." : "");
}

std::string show_number(double value) {
  const bool large = std::abs(value) >= 1e5 && std::abs(value) < 1e15;
  return large ? fmt::format("{:.0f}", value) : fmt::format("{:.6g}", value);
}

std::string show_change(double fraction) {
  const double percent = 100 * fraction;
  if (std::abs(percent) >= 1e6) return fmt::format("{:+.1e}%", percent);
  return fmt::format("{:+.{}f}%", percent, std::abs(percent) < 0.95 ? 2 : 1);
}

std::string count_of(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace trainbench
