// Standard output and standard error.
#pragma once

#include <cstdio>
#include <string_view>

namespace trainbench {

// Writes and flushes; throws InputError if the text could not be delivered.
void print_output(std::string_view text, std::FILE* stream = stdout);

// One line on standard error: "trainbench: KIND: MESSAGE".
void print_diagnostic(std::string_view kind, std::string_view message);

// True on a terminal, unless NO_COLOR is set.
bool use_colour(std::FILE* stream);

}  // namespace trainbench
