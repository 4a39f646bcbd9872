#include "results/shipped.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "results/text.h"

namespace trainbench {

namespace fs = std::filesystem;

fs::path file_or_shipped(const std::string& name, std::string_view kind) {
  std::error_code error;
  const bool is_file = fs::exists(name, error) && !fs::is_directory(name, error);
  if (is_file || name == "-" || name.find('/') != std::string::npos) return name;
  Strings shipped;
  for (const auto& entry : fs::directory_iterator(
           install_prefix() / fmt::format("share/trainbench/{}s", kind), error)) {
    if (entry.path().stem() == lower(name)) return entry.path();
    shipped.push_back(entry.path().stem());
  }
  std::ranges::sort(shipped);
  throw InputError("{}: no such file, and not a shipped {} ({}){}", name, kind, join(shipped),
                   suggestion(name, shipped));
}

}  // namespace trainbench
