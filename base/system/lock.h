// Locks on files, which keep concurrent jobs out of each other's folders.
#pragma once

#include "base/system/files.h"

namespace trainbench {

// The kernel releases it however the process ends.
class FileLock {
 public:
  // Makes the file, and waits up to `seconds` for whoever holds it. Throws InputError.
  FileLock(const std::filesystem::path& path, double seconds);

  [[nodiscard]] bool is_held() const { return is_held_; }

 private:
  FileDescriptor file_;
  bool is_held_ = false;
};

}  // namespace trainbench
