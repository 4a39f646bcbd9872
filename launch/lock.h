// What keeps concurrent jobs apart: locks on files, and folders of their own.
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

// A new, private, temporary folder, removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// With those above it. Throws InputError.
void make_folder(const std::filesystem::path& folder);

}  // namespace trainbench
