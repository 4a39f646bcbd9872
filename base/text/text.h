// Small string helpers for reading what users type and for showing it back to them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trainbench {

using Strings = std::vector<std::string>;

std::string lower(std::string_view text);
std::string_view trim(std::string_view text);
// Each piece is trimmed; empty pieces are kept.
Strings split(std::string_view text, char separator);
std::string join(const Strings& pieces, std::string_view separator = ", ");
bool includes(const Strings& list, std::string_view item);

// The whole text must be the number. "nan" and "inf" are numbers; what overflows is not.
std::optional<double> parse_real(std::string_view text);
std::optional<int64_t> parse_integer(std::string_view text);

// Whether `text` fits `pattern`, in which `*` stands for any run of characters.
bool wildcard_match(std::string_view pattern, std::string_view text);

// "; did you mean 'x'?" for the nearest of `names`, or nothing if none is near.
std::string suggestion(std::string_view name, const Strings& names);

// Valid UTF-8 on one line, with control characters spelled out so that they cannot drive a
// terminal.
std::string printable(std::string_view text);
// At most 40 lower-case letters, digits and dashes, for a file name or an id.
std::string slug(std::string_view text);
// The text in quotes, cut short if it is long.
std::string quote(std::string_view text);
// Six significant digits, with no exponent at everyday sizes.
std::string show_number(double value);
// A fraction as a signed percentage: "+2.5%".
std::string show_change(double fraction);
// "1 run", "2 runs".
std::string count_of(size_t count, std::string_view noun);

}  // namespace trainbench
