#include "results/logs/values.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <tuple>

#include "base/error.h"
#include "base/text/text.h"

namespace trainbench {
namespace {

using State = LogValue::State;

// How PyTorch, NumPy, JAX and TensorFlow print a scalar.
constexpr std::string_view kScalarOpening =
    R"((?i:(?:(?:tf\.)?tensor|(?:device|nd)?array|(?:np|numpy)\.[a-z]+\d*)\(\[*))";
// C's, Python's, YAML's, and the "1.#INF00" and "nan(ind)" of Windows.
constexpr std::string_view kNonFiniteWord =
    R"((?i:[-+]?(?:1\.#[a-z]+\d*|∞|\.?\b(?:[qs]?nan(?:\(\w*\)|(?:[mu]?s|q)?\b))"
    R"(|inf(?:inity|[mu]?s)?\b))))";

struct TimeUnit {
  double seconds;
  std::string_view names;
};
constexpr std::array kTimeUnits{
    TimeUnit{1, " s sec secs second seconds "},
    TimeUnit{1e-3, " ms msec msecs millis millisecond milliseconds "},
    TimeUnit{1e-6, " us µs μs usec usecs microsecond microseconds "},
    TimeUnit{1e-9, " ns nsec nsecs nanosecond nanoseconds "},
    TimeUnit{60, " m min mins minute minutes "},
    TimeUnit{3600, " h hr hrs hour hours "},
    TimeUnit{86400, " d day days "},
    TimeUnit{604800, " week weeks "},
};

size_t digits_at(std::string_view text) {
  return std::ranges::find_if(text, [](char c) { return c < '0' || c > '9'; }) - text.begin();
}

size_t letters_at(std::string_view text) {
  return std::ranges::find_if(text, [](char c) { return (c | 32) < 'a' || (c | 32) > 'z'; }) -
         text.begin();
}

bool starts_with_any(std::string_view text, std::string_view characters) {
  return !text.empty() && characters.find(text[0]) != std::string_view::npos;
}

// The length of the mark that `text` starts with, if it can stand between digits and one follows.
size_t digit_mark_at(std::string_view text) {
  if (text.empty() || text[0] == ' ') return 0;
  for (const std::string_view mark : {",", ".", "'", "_", "’", "\u00A0", "\u2009", "\u202F"}) {
    if (text.starts_with(mark) && digits_at(text.substr(mark.size())) > 0) return mark.size();
  }
  return 0;
}

// Drops the error of binary arithmetic, so that 1.1% is 0.011 and meets a limit of 0.011.
double rounded(double value) { return parse_real(fmt::format("{:.15g}", value)).value_or(value); }

class ValueReader {
 public:
  ValueReader(std::string_view text, ValueKind kind) : text_(text), rest_(text), kind_(kind) {}

  LogValue read(bool open_end) {
    while (take(" ") || take("\t")) continue;
    if (digits_at(rest_) == 0 || rest_.starts_with("1.#")) {
      if (take_non_finite()) return result(State::kNonFinite);
      static const RE2 opening((std::string(kScalarOpening)));
      in_scalar_ = take_match(opening);
    }
    const bool negative = take("-") || take("−");
    if (!negative) take("+");
    if (!(kind_ == ValueKind::kSeconds ? take_duration() : take_quantity())) return {};
    if (negative) number_ = -number_;
    closed_ = closed_ || (in_scalar_ && take(")"));
    if (!std::isfinite(number_)) return result(State::kNonFinite);
    if (open_end && may_go_on()) return result(State::kCutShort);
    if (ambiguous_) return result(State::kAmbiguous);
    const bool counts = number_ >= 0 && number_ < 1e15 && number_ == std::floor(number_);
    return kind_ != ValueKind::kCount || counts ? result(State::kFinite) : LogValue();
  }

 private:
  struct Term {
    double seconds = 0;
    double unit = 0;  // In seconds; 0 for a bare number.
  };

  [[nodiscard]] LogValue result(State state) const {
    return {state, number_, text_.size() - rest_.size(), has_unit_};
  }

  bool take(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  bool take_match(const RE2& pattern) {
    re2::StringPiece piece(rest_.begin(), rest_.size());
    if (!RE2::Consume(&piece, pattern)) return false;
    rest_ = {piece.data(), piece.size()};
    return true;
  }

  std::string_view take_digits() {
    const std::string_view digits = rest_.substr(0, digits_at(rest_));
    rest_.remove_prefix(digits.size());
    return digits;
  }

  bool take_non_finite() {
    static const RE2 pattern((std::string(non_finite_expression())));
    const std::string_view start = rest_;
    if (!take_match(pattern)) return false;
    const std::string word = lower(start.substr(0, start.size() - rest_.size()));
    number_ = NAN;
    if (word.find("inf") != std::string::npos || word.find("∞") != std::string::npos) {
      number_ = word.find('-') == std::string::npos ? INFINITY : -INFINITY;
    }
    return true;
  }

  // A comma may be a decimal mark or part two columns, so only a count can be grouped with one.
  void take_groups(std::string& digits) {
    while (const size_t mark = digit_mark_at(rest_)) {
      const bool groups = rest_[0] != '.' && (rest_[0] != ',' || kind_ == ValueKind::kCount);
      if (!groups || digits_at(rest_.substr(mark)) != 3) return;
      rest_.remove_prefix(mark);
      digits += take_digits();
    }
  }

  // "1 512.3" is one number or two.
  [[nodiscard]] bool spaced_group_follows() const {
    if (!rest_.starts_with(' ') || digits_at(rest_.substr(1)) != 3) return false;
    const std::string_view after = rest_.substr(4);
    return !starts_with_any(after, "/%:") && (kind_ != ValueKind::kCount || letters_at(after) == 0);
  }

  std::optional<double> take_decimal(bool may_group = true) {
    std::string digits(take_digits());
    if (digits.empty() && (!rest_.starts_with('.') || digit_mark_at(rest_) == 0)) return {};
    if (may_group && !digits.empty() && digits.size() <= 3 && digits[0] != '0') {
      take_groups(digits);
      if (spaced_group_follows()) ambiguous_ = take(" ") && !take_digits().empty();
    }
    // The point of "1." belongs to it only before an exponent: it may end a sentence.
    const bool point = digit_mark_at(rest_) > 0 || rest_.starts_with(".e");
    if (point && take(".")) digits.append(".").append(take_digits());
    const size_t sign = rest_.size() > 1 && starts_with_any(rest_.substr(1), "+-") ? 2 : 1;
    if (starts_with_any(rest_, "eE") && digits_at(rest_.substr(sign)) > 0) {
      digits += rest_.substr(0, sign);
      rest_.remove_prefix(sign);
      digits += take_digits();
    }
    while (const size_t mark = digit_mark_at(rest_)) {
      ambiguous_ = true;
      rest_.remove_prefix(mark);
      take_digits();
    }
    double value = 0;
    const auto error = std::from_chars(digits.data(), digits.data() + digits.size(), value).ec;
    if (error == std::errc()) return value;
    return lower(digits).find("e-") != std::string::npos ? 0 : INFINITY;
  }

  // "41.2K", "1.5 M" and tqdm's "41.2kit/s", but not "12MB" or "0.9 k=5".
  double take_multiplier() {
    const size_t space = rest_.starts_with(' ') ? 1 : 0;
    const std::string_view text = rest_.substr(space);
    if (!starts_with_any(text, kind_ == ValueKind::kSeconds ? "kK" : "kKM")) return 1;
    const std::string_view after = text.substr(1);
    const std::string word = lower(after.substr(0, letters_at(after)));
    const bool alone = word.empty() && digits_at(after) == 0 && !starts_with_any(after, "_=:-");
    static const Strings things =
        split("it,im,img,imgs,images,ex,examples,samples,tok,tokens", ',');
    if (!alone && !includes(things, word)) return 1;
    rest_ = after;
    return text[0] == 'M' ? 1e6 : 1e3;
  }

  bool take_quantity() {
    const auto decimal = take_decimal();
    if (!decimal) return false;
    const double multiplier = take_multiplier();
    number_ = scaled(*decimal, multiplier);
    closed_ = multiplier > 1;
    if (kind_ == ValueKind::kFraction && (take("%") || take(" %") || take("\u00A0%"))) {
      number_ = scaled(number_, 0.01);
      has_unit_ = closed_ = true;
    }
    // A clock's time is no number.
    while (kind_ != ValueKind::kCount && rest_.starts_with(':') &&
           digits_at(rest_.substr(1)) == 2) {
      ambiguous_ = take(":") && take_decimal(false);
    }
    return true;
  }

  // In seconds; 0 if none follows. The "min" of "0.5 min: 0.4" is the next value's name.
  double take_time_unit() {
    const size_t space = rest_.starts_with(' ') ? 1 : 0;
    const std::string_view text = rest_.substr(space);
    const size_t micro = text.starts_with("µ") || text.starts_with("μ") ? 2 : 0;
    const size_t length = micro + letters_at(text.substr(micro));
    const std::string_view after = text.substr(length);
    if (length == 0 || (space > 0 && starts_with_any(after, "_=:0123456789"))) return 0;
    const std::string word = " " + lower(text.substr(0, length)) + " ";
    for (const auto& [seconds, names] : kTimeUnits) {
      if (names.find(word) == std::string_view::npos) continue;
      rest_ = after;
      return seconds;
    }
    return 0;
  }

  // The rest of "12:03", "2:03:04.50" or "1:02:03:04".
  Term take_clock(double first) {
    int fields = 1;
    double seconds = first;
    for (; rest_.starts_with(':') && digits_at(rest_.substr(1)) > 0; ++fields) {
      take(":");
      const double field = *take_decimal(false);
      ambiguous_ = ambiguous_ || field > 60 || fields > 3 || seconds != std::floor(seconds);
      seconds = 60 * seconds + field;
    }
    if (fields == 4) seconds -= first * (60 - 24) * 3600;
    if (take_time_unit() == 3600 && fields == 2) seconds *= 60;
    return {seconds, 3600};
  }

  std::optional<Term> take_term() {
    const auto decimal = take_decimal();
    if (!decimal) return std::nullopt;
    if (rest_.starts_with(':') && digits_at(rest_.substr(1)) > 0) return take_clock(*decimal);
    // Slurm's "1-02:03:04".
    if (rest_.starts_with('-') && digits_at(rest_.substr(1)) == 2 &&
        rest_.substr(3).starts_with(':') && take("-")) {
      return Term{*decimal * 86400, 86400};
    }
    const double amount = scaled(*decimal, take_multiplier());
    // The "T" of ISO 8601's "P1DT2H".
    const double unit = take("DT") ? 86400 : take_time_unit();
    closed_ = unit > 0 && unit <= 1;
    return Term{unit > 0 ? amount * unit : amount, unit};
  }

  bool take_duration() {
    const bool iso = take("PT") || take("P");
    auto last = take_term();
    if (!last || (iso && last->unit == 0)) return false;
    number_ = last->seconds;
    has_unit_ = last->unit > 0;
    while (last->unit > 0) {
      ValueReader ahead = *this;
      const bool parted = ahead.take(", and ") || ahead.take(" and ") || ahead.take(", ");
      const bool joined = !parted && !ahead.take(" ");
      if (joined) std::ignore = ahead.take(":") || ahead.take(",");
      const auto next = ahead.take_term();
      // Keras follows an epoch's "5s" with "12ms/step".
      if (!next || next->unit >= last->unit || ahead.rest_.starts_with('/')) break;
      // Is the "30" of "1m30" or "2h 30" a part of it?
      if (next->unit == 0 && (parted || last->unit < 60 || ends_in_digit())) break;
      *this = ahead;
      ambiguous_ = ambiguous_ || next->unit == 0;
      number_ += next->seconds;
      last = next;
    }
    if (has_unit_) number_ = rounded(number_);
    return true;
  }

  [[nodiscard]] bool ends_in_digit() const {
    return digits_at(text_.substr(text_.size() - rest_.size() - 1)) > 0;
  }

  // Whether what is left could be the start of more digits, an exponent or a unit.
  [[nodiscard]] bool may_go_on() const {
    static const RE2 number(R"([\s\d,.:'_\x80-\xff]*|\.?[eE][-+]?)", RE2::Latin1);
    static const RE2 duration(R"([-\s\d,.:\x80-\xff]*(?:and [\d.]* ?)?[a-zA-Z]*)", RE2::Latin1);
    const re2::StringPiece rest(rest_.begin(), rest_.size());
    return !closed_ && (RE2::FullMatch(rest, number) ||
                        (kind_ == ValueKind::kSeconds && RE2::FullMatch(rest, duration)));
  }

  std::string_view text_;
  std::string_view rest_;
  ValueKind kind_;
  double number_ = 0;
  bool has_unit_ = false;
  bool ambiguous_ = false;
  bool in_scalar_ = false;
  bool closed_ = false;  // Its last character shows that nothing is missing.
};

}  // namespace

LogValue read_value(std::string_view text, ValueKind kind, bool open_end) {
  return ValueReader(text, kind).read(open_end);
}

void refuse_ambiguous(std::string_view text, const LogValue& value) {
  throw InputError("{} is ambiguous: a number must have a decimal point and no commas or spaces",
                   quote(trim(text.substr(0, value.length))));
}

std::string_view non_finite_expression() {
  static const std::string expression =
      fmt::format(R"((?:{0}{1}(?:[^()]*\))?|{1}))", kScalarOpening, kNonFiniteWord);
  return expression;
}

double scaled(double value, double factor) { return factor == 1 ? value : rounded(value * factor); }

}  // namespace trainbench
