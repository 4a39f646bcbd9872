// Reads one value from a log's text, whole or not at all. Every format and --metric use it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace trainbench {

enum class ValueKind : uint8_t {
  kNumber,    // "5e-05", "41.2K", "1_512.3", "tensor(0.3)". A unit or a "%" is left unread.
  kCount,     // The same, and "10,000". It is absent unless it is a whole number from 0 to 1e15.
  kSeconds,   // "12.5", "12ms", "3 min", "1h 2m 3s", "0:12:03", "1 day, 2:03:04.50", "PT1M3S".
  kFraction,  // "50%" gives 0.5. Without the sign, a number is as it was printed.
};

struct LogValue {
  enum class State : uint8_t {
    kAbsent,     // The text does not start with a value.
    kFinite,     // Only this one can be trusted.
    kNonFinite,  // "-nan", "Infinity", "tensor(nan)", "nan(ind)", "1.#INF", ".nan", "1e999".
    kAmbiguous,  // "1,234.5", "945,2", "1 512.3", "1.2.3", "1m30", or a time for a number.
    kCutShort,   // More of it may have followed.
  };

  State state = State::kAbsent;
  double number = 0;      // NaN or an infinity if it is kNonFinite.
  size_t length = 0;      // Of its text, with any spaces before it.
  bool has_unit = false;  // A "%", a unit of time, or a clock's colons, was read.
};

// The value that `text` starts with, but for spaces. The text must be in its own case, since "M"
// is not "m", and should run to the end of its line, since what follows a number can change it.
// `open_end` says that the log stops where `text` does, with no newline.
LogValue read_value(std::string_view text, ValueKind kind, bool open_end = false);

// Throws the InputError for the kAmbiguous value that `text` starts with.
[[noreturn]] void refuse_ambiguous(std::string_view text, const LogValue& value);

// The product as a person would write it: 0.011 for 1.1 and 0.01, not 0.011000000000000001.
double scaled(double value, double factor);

// An RE2 expression, with no capturing group, for every value that is kNonFinite by its spelling.
std::string_view non_finite_expression();

}  // namespace trainbench
