// Sorts one folder's entries into images, folders and strays, opening none of the files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace trainbench::photos {

// Many short names, with four bytes of overhead each.
class Names {
 public:
  void add(std::string_view name);
  void sort();  // By bytes, which for UTF-8 is Python's order.
  [[nodiscard]] int64_t size() const { return std::ssize(starts_); }
  [[nodiscard]] const char* operator[](int64_t index) const { return &letters_[starts_[index]]; }

 private:
  std::string letters_;  // Each name ends with a zero.
  std::vector<uint32_t> starts_;
};

// The entries that were skipped.
struct Strays {
  int64_t count = 0;
  std::vector<std::string> examples;  // The first few paths, in sorted order.

  void add(std::string path);
  void add(const Strays& others);
};

struct Listing {
  Names images;                      // Sorted.
  std::vector<std::string> folders;  // Sorted.
  Strays strays;
};

// Throws InputError if the folder cannot be read.
Listing list_folder(const std::string& path);

// Whether the name has the extension of a format that torchvision reads and we do not.
bool names_another_format(std::string_view name);

}  // namespace trainbench::photos
