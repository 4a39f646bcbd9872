#include "base/system/scratch_folder.h"

#include <cstdlib>

#include "base/error.h"
#include "base/system/files.h"

namespace trainbench {

namespace fs = std::filesystem;

ScratchFolder::ScratchFolder() {
  std::string name = fs::absolute(fs::temp_directory_path() / "trainbench-XXXXXX");
  if (::mkdtemp(name.data()) == nullptr) fail_to("create the folder", name, errno);
  path_ = name;
}

ScratchFolder::ScratchFolder(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  if (!fs::create_directory(path_, error)) {
    throw InputError("{}: cannot create the folder: {}", path_.string(),
                     error ? error.message() : "it exists");
  }
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace trainbench
