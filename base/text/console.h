// Standard output and standard error.
#pragma once

#include <cstdio>
#include <string_view>

namespace trainbench {

// Writes and flushes; throws InputError if the text could not be delivered.
void print_output(std::string_view text, std::FILE* stream = stdout);

// From here on only print_output reaches standard output, and whatever a library prints there goes
// to standard error. It is never undone: NCCL logs from its own threads, and as the process exits.
void reserve_standard_output();

// One line on standard error: "trainbench: KIND: MESSAGE".
void print_diagnostic(std::string_view kind, std::string_view message);

// True on a terminal, unless NO_COLOR is set.
bool use_colour(std::FILE* stream);

}  // namespace trainbench
