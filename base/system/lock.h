// Locks on files, which keep concurrent jobs out of each other's folders.
#pragma once

#include <filesystem>

namespace trainbench {

// The kernel releases it however the process ends.
class FileLock {
 public:
  // Makes the file, and waits up to `seconds` for whoever holds it. Throws InputError.
  FileLock(const std::filesystem::path& path, double seconds);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  [[nodiscard]] bool is_held() const { return is_held_; }

 private:
  int descriptor_;
  bool is_held_ = false;
};

}  // namespace trainbench
