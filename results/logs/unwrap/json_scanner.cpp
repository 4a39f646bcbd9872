#include "results/logs/unwrap/json_scanner.h"

#include <algorithm>
#include <array>
#include <utility>

#include "results/logs/unwrap/entries.h"

namespace trainbench {
namespace {

// A parsed value takes fifty times the room of "0,".
constexpr int kMaxValuesInPiece = 10000;
constexpr std::array kEventListKeys{R"("events":)", R"("logEvents":)", R"("results":)"};

}  // namespace

JsonScanner::Found JsonScanner::scan(std::string_view& text) {
  if (std::exchange(gave_item_, false)) {
    item_.clear();
    if (depth_ == 0) return Found::kEnd;
  }
  while (!text.empty()) {
    Found found = Found::kNothing;
    if (in_string_) {
      found = scan_string(text);
    } else if (text.starts_with("#01")) {
      text.remove_prefix(std::min<size_t>(4, text.size()));  // White space, as CloudWatch has it.
    } else {
      const char mark = text[0];
      text.remove_prefix(1);
      if (mark != ' ' && mark != '\n' && mark != '\r' && mark != '\t') found = scan_mark(mark);
    }
    if (piece().size() > kMaxEntryBytes || values_ > kMaxValuesInPiece) return Found::kFault;
    if (found != Found::kNothing) return found;
  }
  return Found::kNothing;
}

JsonScanner::Found JsonScanner::scan_string(std::string_view& text) {
  size_t length = 0;
  while (in_string_ && length < text.size()) {
    const char c = text[length++];
    if (c == '\n') {
      text.remove_prefix(length);
      return Found::kFault;
    }
    in_string_ = escaped_ || c != '"';
    escaped_ = !escaped_ && c == '\\';
  }
  piece() += text.substr(0, length);
  text.remove_prefix(length);
  return Found::kNothing;
}

JsonScanner::Found JsonScanner::scan_mark(char mark) {
  if (mark == '{' || mark == '[') return open(mark);
  // Besides punctuation, the letters of numbers, true, false, null, NaN and Infinity.
  constexpr std::string_view kMarks = R"(",:]}0123456789+-.EINaefilnrstuy)";
  if (kMarks.find(mark) == std::string_view::npos) return Found::kFault;
  last_ = mark;
  if (in_list_ && depth_ == list_depth_ && (mark == ',' || mark == ']')) {
    values_ = 0;
    gave_item_ = !item_.empty();
    if (mark == ']') {
      in_list_ = false;
      envelope_ += mark;
      --depth_;
    }
    if (gave_item_) return Found::kItem;
    return depth_ == 0 ? Found::kEnd : Found::kNothing;
  }
  piece() += mark;
  in_string_ = mark == '"';
  if (mark == ',') ++values_;
  if (mark != '}' && mark != ']') return Found::kNothing;
  if (in_list_ && depth_ == list_depth_) return Found::kFault;
  return --depth_ == 0 ? Found::kEnd : Found::kNothing;
}

JsonScanner::Found JsonScanner::open(char bracket) {
  if (last_ != ':' && last_ != ',' && last_ != '[') return Found::kFault;
  last_ = bracket;
  const auto is_last_key = [&](const char* key) { return envelope_.ends_with(key); };
  const bool opens_list =
      bracket == '[' && !has_list() &&
      (depth_ == 0 || (depth_ == 1 && std::ranges::any_of(kEventListKeys, is_last_key)));
  piece() += bracket;
  ++depth_;
  if (opens_list) {
    in_list_ = true;
    list_depth_ = depth_;
  }
  return Found::kNothing;
}

}  // namespace trainbench
