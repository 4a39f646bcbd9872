#include "results/logs/captures.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "base/text/text.h"

namespace trainbench {
namespace {

// Between them they fit the ways in which people write an expression for a number.
constexpr std::array kStandInNumbers{"0.0",      "0",       "0.00",     "0.000",     "0.0000",
                                     "0.000000", "0.0e+00", "0.00e+00", "0.0000e+00"};

// Positions in a line.
struct GroupMatch {
  size_t start = 0;
  size_t end = 0;
  size_t match_start = 0;
  size_t match_end = 0;

  bool operator==(const GroupMatch&) const = default;
};

std::optional<GroupMatch> match_from(const RE2& expression, std::string_view text, size_t from) {
  std::array<re2::StringPiece, 2> found;
  if (!expression.Match({text.begin() + from, text.size() - from}, 0, text.size() - from,
                        RE2::UNANCHORED, found.data(), found.size())) {
    return std::nullopt;
  }
  const size_t match_start = found[0].data() - text.begin();
  const size_t start = found[1].data() != nullptr ? found[1].data() - text.begin() : match_start;
  return GroupMatch{start, start + found[1].size(), match_start, match_start + found[0].size()};
}

// An expression may be written for the line with its prefix or without.
std::optional<GroupMatch> match_line(const RE2& expression, std::string_view text, size_t prefix) {
  if (const auto match = match_from(expression, text, prefix); match || prefix == 0) return match;
  const auto match = match_from(expression, text, 0);
  return match && match->match_end > prefix ? match : std::nullopt;
}

bool is_figure(char c) { return c >= '0' && c <= '9'; }

class GroupValue {
 public:
  GroupValue(const RE2& expression, const Line& line, GroupMatch match, std::string_view metric)
      : expression_(expression),
        line_(line),
        text_(line.prefixed),
        match_(match),
        metric_(metric),
        captured_(text_.substr(match.start, match.end - match.start)) {}

  [[nodiscard]] LogValue read(Unit unit) const {
    LogValue value = read_as(unit);
    if (value.state == LogValue::State::kNonFinite) return value;
    if (value.state == LogValue::State::kAbsent || !covers_group(value)) {
      throw InputError("{} matches {}, which is not a number", quote(metric_), quote(captured_));
    }
    if (const size_t start = start_of_longer_value(); start < match_.start) refuse_part(start);
    if (value.state == LogValue::State::kAmbiguous) {
      if (value.length > captured_.size()) refuse_part(match_.start);
      refuse_ambiguous(captured_, value);
    }
    if (!value.has_unit && value.state == LogValue::State::kFinite) heed_unit(value, unit);
    if (value.has_unit && unit == Unit::kMilliseconds) value.number = scaled(value.number, 1e3);
    if (value.has_unit && unit == Unit::kMicroseconds) value.number = scaled(value.number, 1e6);
    return value;
  }

 private:
  // What follows a bare number can make it another quantity than the metric's.
  void heed_unit(LogValue& value, Unit unit) const {
    static const RE2 inverse(R"(^ ?(m?)s(?:ec)?/[a-z])", RE2::Latin1);
    static const RE2 slower(R"(^ ?[a-z]*(?:/| per )(min|minute|h|hr|hour)\b)", RE2::Latin1);
    static const RE2 other_time(
        R"(^(?: ?[(\[](?:min|mins|minutes|h|hr|hrs|hours|days)[)\]]|[wy]\d))", RE2::Latin1);
    static const RE2 out_of(R"(^ ?/ ?\d)", RE2::Latin1);
    const std::string rest = lower(text_.substr(match_.start + value.length, 24));
    std::string word;
    if (unit == Unit::kPerSecond && RE2::PartialMatch(rest, inverse, &word)) {
      value.number = (word.empty() ? 1 : 1000) / value.number;
    } else if (unit == Unit::kPerSecond && RE2::PartialMatch(rest, slower, &word)) {
      value.number /= word.starts_with('m') ? 60 : 3600;
    } else if ((is_speed(metric_) && RE2::PartialMatch(rest, other_time)) ||
               (unit == Unit::kFraction && captured_ == "1" && RE2::PartialMatch(rest, out_of))) {
      throw InputError("{} matches {}, but {} follows it and changes its meaning", quote(metric_),
                       quote(captured_), quote(trim(rest)));
    }
  }

  [[nodiscard]] LogValue read_as(Unit unit) const {
    if (unit == Unit::kFraction) return read_kind(ValueKind::kFraction, true);
    if (unit == Unit::kSeconds || unit == Unit::kMilliseconds || unit == Unit::kMicroseconds)
      return read_kind(ValueKind::kSeconds, true);
    const LogValue number = read_kind(ValueKind::kNumber, false);
    if (unit == Unit::kCount && number.state == LogValue::State::kAmbiguous) {
      const LogValue count = read_kind(ValueKind::kCount, false);
      if (count.state == LogValue::State::kFinite) return count;
    }
    if (!covers_group(number)) {
      const LogValue fraction = read_kind(ValueKind::kFraction, false);
      if (fraction.has_unit) return fraction;
    }
    return number_or_duration(number, unit);
  }

  // For a metric whose name gives no unit, "12 ms" is 12 unless the group takes in the unit.
  [[nodiscard]] LogValue number_or_duration(LogValue number, Unit unit) const {
    LogValue duration = read_kind(ValueKind::kSeconds, false);
    if (!duration.has_unit) return number;
    if (!covers_group(number) || (duration.length <= captured_.size())) return duration;
    const std::string_view more = text_.substr(match_.start, duration.length)
                                      .substr(std::min(number.length, duration.length));
    const bool has_parts =
        number.state == LogValue::State::kAmbiguous || std::ranges::any_of(more, is_figure);
    if (unit == Unit::kTime)
      return has_parts || duration.number > number.number ? duration : number;
    if (has_parts) duration.state = LogValue::State::kAmbiguous;
    return has_parts ? duration : number;
  }

  // What the expression spells out after its group is no part of the value, but for a unit that
  // the metric must be converted from.
  [[nodiscard]] LogValue read_kind(ValueKind kind, bool converts) const {
    const LogValue value = read_value(text_.substr(match_.start), kind, line_.open_end);
    if (value.length <= captured_.size()) return value;
    const bool is_ambiguous = value.state == LogValue::State::kAmbiguous;
    if (converts && value.has_unit && !is_ambiguous) return value;
    // The space of "41.2 K" or "2 min" says nothing.
    const size_t next = match_.end + (!is_ambiguous && text_[match_.end] == ' ' ? 1 : 0);
    const bool ends_here =
        is_spelled_out(next) || (is_ambiguous && follows_counter(match_.start, value.length));
    return ends_here ? read_value(captured_, kind) : value;
  }

  [[nodiscard]] bool covers_group(const LogValue& value) const {
    return captured_.find_first_not_of(" \t.,;:)]}'\"", value.length) == std::string_view::npos;
  }

  // Whether the expression asks for the character at `at`, and does not take it as it would any.
  [[nodiscard]] bool is_spelled_out(size_t at) const {
    if (at < match_.match_start || at >= match_.match_end) return false;
    std::string altered(text_);
    altered[at] = '\x01';
    const auto match = match_line(expression_, altered, text_.size() - line_.raw.size());
    return !match || match->start != match_.start || match->end != match_.end;
  }

  // "step 10 950.5" is two numbers, though "took 10 950.5" may be one.
  [[nodiscard]] bool follows_counter(size_t start, size_t length) const {
    static const RE2 counter(
        R"((?i)(?:^\s*|(?:epoch|step|iter|iteration|batch|rank|gpu|worker)[ :=#]*)$)", RE2::Latin1);
    static const RE2 spaced(R"(\d+ \d[\d.]*\D*)", RE2::Latin1);
    const size_t from = std::min(start, text_.size() - line_.raw.size());
    return RE2::FullMatch(std::string(text_.substr(start, length)), spaced) &&
           RE2::PartialMatch({text_.begin() + from, start - from}, counter);
  }

  // Where a value starts that runs on into the group; the group's own start if there is none.
  [[nodiscard]] size_t start_of_longer_value() const {
    constexpr size_t kLongestValue = 48;
    const size_t first = match_.start + captured_.find_first_not_of(" \t");
    const size_t prefix = std::min(first, text_.size() - line_.raw.size());
    for (size_t at = std::max(prefix, first - std::min(first, kLongestValue)); at < first;) {
      const size_t length = value_length_at(at, first);
      if (at + length > first && !follows_counter(at, length) && !is_spelled_out(first - 1))
        return std::min(at, match_.start - 1);
      at += std::max<size_t>(length, 1);
    }
    return match_.start;
  }

  // 0 if none starts there. The digits of "top1", "Acc@5" or "3/10" start no value.
  [[nodiscard]] size_t value_length_at(size_t at, size_t group) const {
    const char c = text_[at];
    const char before = at > text_.size() - line_.raw.size() ? text_[at - 1] : ' ';
    if (c == '-') {
      const bool is_sign = std::string_view(" \t=:([").find(before) != std::string_view::npos;
      return is_sign && at + 1 == group ? 2 : 0;
    }
    if (!is_figure(c) && c != '.') return 0;
    const size_t digits = text_.substr(at, group + 1 - at).find_first_not_of("0123456789.");
    const bool in_word = (lower({&before, 1})[0] >= 'a' && before <= 'z') || before == '@' ||
                         before == '_' || before == '/' || before == '#';
    if (in_word && c == '.') return 0;
    if (in_word) return std::min(digits, group + 1 - at);
    return read_value(text_.substr(at), ValueKind::kSeconds).length;
  }

  [[noreturn]] void refuse_part(size_t start) const {
    const size_t length = read_value(text_.substr(start), ValueKind::kSeconds).length;
    throw InputError(
        "{} matches {}, which looks like only a part of the number {}; make the group take it all, "
        "or spell out what parts the two",
        quote(metric_), quote(captured_),
        quote(text_.substr(start, std::max(length, match_.end - start))));
  }

  const RE2& expression_;
  const Line& line_;
  std::string_view text_;
  GroupMatch match_;
  std::string_view metric_;
  std::string_view captured_;
};

}  // namespace

CaptureReader::CaptureReader(const Line& line) : line_(line) {
  static const RE2 whole((std::string(non_finite_expression())));
  static const RE2 padded("(?: {2,})?" + std::string(non_finite_expression()));
  static const RE2 listed(R"((?i)[\["'(]+ *[-+]?(?:nan|inf) *[\]"')]+)");
  static const RE2 word(R"((?i)[-+]?\b(?:nan|inf)\b)");
  if (!line.has("nan") && !line.has("inf") && !line.has("∞") && !line.has(".#")) return;
  find_non_finite(whole);
  if (non_finite_.empty()) return;
  // The expression may spell out the "tensor(", or allow for no more spaces than a number has.
  find_non_finite(word);
  find_non_finite(padded);
  find_non_finite(listed);
}

void CaptureReader::find_non_finite(const RE2& spelling) {
  const re2::StringPiece text(line_.raw.begin(), line_.raw.size());
  Places places;
  re2::StringPiece next;
  for (size_t at = 0; spelling.Match(text, at, text.size(), RE2::UNANCHORED, &next, 1);
       at = next.data() + next.size() - text.data()) {
    places.emplace_back(next.data(), next.size());
  }
  if (places.empty() || (!non_finite_.empty() && places == non_finite_.front())) return;
  non_finite_.push_back(std::move(places));
}

std::string_view CaptureReader::place_matched(const RE2& expression, const Places& places,
                                              std::string_view number) const {
  std::string text;
  std::vector<size_t> starts;
  const char* copied = line_.prefixed.begin();
  for (const std::string_view place : places) {
    starts.push_back(text.append(copied, place.begin() + (place.starts_with(' ') ? 1 : 0)).size());
    text += number;
    copied = place.end();
  }
  text.append(copied, line_.prefixed.end());
  const auto match = match_line(expression, text, line_.prefixed.size() - line_.raw.size());
  if (!match) return {};
  const auto start = std::ranges::lower_bound(starts, match->start);
  return start != starts.end() && *start < match->end ? places[start - starts.begin()] : "";
}

LogValue CaptureReader::read(const RE2& expression, std::string_view metric, Unit unit) const {
  for (const Places& places : non_finite_) {
    for (const char* number : kStandInNumbers) {
      const std::string_view place = place_matched(expression, places, number);
      if (!place.empty())
        return read_value(place.substr(place.find_first_not_of("[(\"'")), ValueKind::kNumber);
    }
  }
  const size_t prefix = line_.prefixed.size() - line_.raw.size();
  if (const auto match = match_line(expression, line_.prefixed, prefix))
    return GroupValue(expression, line_, *match, metric).read(unit);
  // tqdm turns "it/s" into "s/it" just when a job gets slow.
  if (unit == Unit::kPerSecond && line_.has("s/it")) {
    std::string turned(line_.prefixed);
    turned.replace(prefix + line_.lowered.find("s/it"), 4, "it/s");
    if (const auto match = match_line(expression, turned, prefix))
      return GroupValue(expression, line_, *match, metric).read(unit);
  }
  // JSON has no NaN, so its writers put null.
  const size_t null = metric.ends_with("loss") ? line_.raw.find("null") : std::string_view::npos;
  for (const char* number : kStandInNumbers) {
    if (null == std::string_view::npos) break;
    if (!place_matched(expression, {line_.raw.substr(null, 4)}, number).empty())
      return read_value("nan", ValueKind::kNumber);
  }
  return {};
}

}  // namespace trainbench
