// Finds the tables and suites that ship with the program by their names.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace trainbench {

// The files of each "table" or "suite" that ships, in order.
std::vector<std::filesystem::path> shipped_files(std::string_view kind);

// `name` itself if it is a file, "-" or a path; else the shipped "table" or "suite" of that name.
// Throws InputError, listing those there are.
std::filesystem::path file_or_shipped(const std::string& name, std::string_view kind);

}  // namespace trainbench
