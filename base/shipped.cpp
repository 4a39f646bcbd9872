#include "base/shipped.h"

#include <algorithm>

#include "base/error.h"
#include "base/system/files.h"
#include "base/text/text.h"

namespace trainbench {

namespace fs = std::filesystem;

std::vector<fs::path> shipped_files(std::string_view kind) {
  std::error_code ignored;
  const fs::directory_iterator entries(install_prefix() / fmt::format("share/trainbench/{}s", kind),
                                       ignored);
  std::vector<fs::path> files(begin(entries), end(entries));
  std::ranges::sort(files, {}, [](const fs::path& file) { return file.stem(); });
  return files;
}

fs::path file_or_shipped(const std::string& name, std::string_view kind) {
  std::error_code error;
  const bool is_file = fs::exists(name, error) && !fs::is_directory(name, error);
  if (is_file || name == "-" || name.find('/') != std::string::npos) return name;
  Strings shipped;
  for (const fs::path& file : shipped_files(kind)) {
    if (file.stem() == lower(name)) return file;
    shipped.push_back(file.stem());
  }
  throw InputError("{}: no such file, and not a shipped {} ({}){}", name, kind, join(shipped),
                   suggestion(name, shipped));
}

}  // namespace trainbench
