// Writes a command's records and reports, so that a mistyped path loses nobody's file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace trainbench {

enum class Outcome : uint8_t { kResult, kFailure };

// Marks the file at `path` as one that this program did not write.
void mark_foreign(const std::filesystem::path& path);

// As write_file, except over a foreign file: a failure leaves it alone, and a result first renames
// it with set_aside.
void write_outcome(const std::filesystem::path& path, std::string_view contents, Outcome outcome);

// How often this process has written an outcome to that file, or into that folder.
int64_t outcomes_written(const std::filesystem::path& destination);

// Renames a file to NAME.bak, or NAME.2.bak and so on if that exists. Returns the new path.
// Throws InputError.
std::filesystem::path set_aside(const std::filesystem::path& path);

// Removes a file or, if its folder is read-only, empties it. Neither needs room on the disk.
// Throws InputError.
void withdraw(const std::filesystem::path& path);

}  // namespace trainbench
