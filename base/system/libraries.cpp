#include "base/system/libraries.h"

#include <link.h>

#include <filesystem>

namespace trainbench {

std::string loaded_library_path(const std::string& prefix) {
  struct Search {
    const std::string& prefix;
    std::filesystem::path found;
  } search{prefix};
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* context) {
        auto& wanted = *static_cast<Search*>(context);
        const std::filesystem::path path = library->dlpi_name;
        if (path.filename().string().starts_with(wanted.prefix)) wanted.found = path;
        return wanted.found.empty() ? 0 : 1;
      },
      &search);
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(search.found, error);
  return error ? search.found : real;
}

}  // namespace trainbench
