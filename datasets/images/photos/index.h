// The photos under a folder of class folders, numbered as torchvision's ImageFolder numbers them.
#pragma once

#include "datasets/images/photos/listing.h"

namespace trainbench::photos {

struct ClassFolder {
  std::string name;
  int32_t label = 0;
};

class Index {
 public:
  // Searches the class folders to any depth, following links. Throws InputError.
  Index(std::string root, const std::vector<ClassFolder>& classes, int threads);

  [[nodiscard]] const std::string& root() const { return root_; }
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] std::string path(int64_t index) const;
  [[nodiscard]] int32_t label(int64_t index) const { return folder_of(index).label; }

  [[nodiscard]] const Strays& strays() const { return strays_; }
  [[nodiscard]] const std::vector<std::string>& empty_classes() const { return empty_classes_; }
  // The images whose extensions indicate a format that we do not read.
  [[nodiscard]] std::vector<int64_t> in_other_formats() const;
  // Covers every name and label, and the size and start of a sample of the files.
  [[nodiscard]] uint32_t digest(uint32_t earlier) const;

  struct Folder {
    std::string path;  // Below the root.
    Names images;
    int32_t label = 0;
    int64_t first = 0;  // The index of its first image.
  };

 private:
  [[nodiscard]] const Folder& folder_of(int64_t index) const;

  std::string root_;
  std::vector<Folder> folders_;  // Only those with images.
  int64_t size_ = 0;
  Strays strays_;
  std::vector<std::string> empty_classes_;
};

// Whether `folder` is `root` or holds it, as a link that loops does.
bool leads_back(const std::string& folder, const std::string& root);

}  // namespace trainbench::photos
