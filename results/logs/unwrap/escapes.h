// Undoes the octal escapes of CloudWatch and rsyslog, and removes a terminal's control codes.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace trainbench {

inline constexpr size_t kEscapeBytes = 4;

// The control character that the "#ooo" at `at` spells. It is -1 if there is none, or if the text
// numbers something, as in "Epoch #011: ".
int control_at(std::string_view text, size_t at);

// Sets `plain` to `text` with control characters and UTF-8 in place of their escapes.
void unescape(std::string_view text, std::string& plain);

void strip_controls(std::string& text);

}  // namespace trainbench
