#include "results/logs/unwrap/escapes.h"

#include <re2/re2.h>

#include <algorithm>
#include <bit>
#include <cstdint>

namespace trainbench {
namespace {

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

// The length of the terminal control sequence that `text` starts with.
size_t escape_length(std::string_view text) {
  if (text.substr(1).starts_with('(')) return 3;
  if (!text.substr(1).starts_with('[')) return 1;
  const auto* end = std::find_if(text.begin() + 2, text.end(), [](char c) { return c >= '@'; });
  return end - text.begin() + 1;
}

}  // namespace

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
  const bool is_text =
      RE2::PartialMatch(std::string(text.substr(at - before, before)), counted) &&
      RE2::PartialMatch(std::string(text.substr(at + kEscapeBytes, 8)), number_ends);
  return is_text ? -1 : code;
}

void unescape(std::string_view text, std::string& plain) {
  plain.clear();
  size_t copied = 0;
  for (size_t at = text.find('#'); at != std::string_view::npos;
       at = text.find('#', std::max(copied, at + 1))) {
    const size_t count = control_at(text, at) >= 0 ? 1 : escaped_character_at(text, at);
    plain += text.substr(copied, at - copied);
    for (copied = at; copied < at + count * kEscapeBytes; copied += kEscapeBytes) {
      plain += static_cast<char>(octal_at(text, copied));
    }
  }
  plain += text.substr(copied);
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

}  // namespace trainbench
