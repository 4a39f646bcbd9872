// The shared libraries that this process really loaded.
#pragma once

#include <string>

namespace trainbench {

struct Library {
  std::string name;
  std::string version;
  std::string path;
};

// The real path of the loaded library whose file name starts with `prefix`, or "".
std::string loaded_library_path(const std::string& prefix);

}  // namespace trainbench
