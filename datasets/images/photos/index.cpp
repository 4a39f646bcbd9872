#include "datasets/images/photos/index.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "base/digest.h"
#include "base/error.h"
#include "base/liveness.h"
#include "datasets/images/decode/file_reader.h"
#include "datasets/images/photos/parallel.h"

namespace trainbench::photos {
namespace {

namespace fs = std::filesystem;

fs::path real_path(const std::string& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error) throw InputError("{}: cannot read: {}", path, error.message());
  return real;
}

struct ClassContents {
  std::vector<Index::Folder> folders;
  Strays strays;
};

ClassContents search_class(const std::string& root, const ClassFolder& named) {
  ClassContents contents;
  std::set<fs::path> visited{real_path(root + "/" + named.name)};
  // Taken in sorted order, which is the order of torchvision's sorted walk.
  std::set<std::string> waiting{named.name};
  while (!waiting.empty()) {
    const std::string path = waiting.extract(waiting.begin()).value();
    const std::string place = root + "/" + path;
    Listing listing = list_folder(place);
    contents.strays.add(listing.strays);
    for (const std::string& name : listing.folders) {
      const std::string inner = place + "/" + name;
      if (leads_back(inner, place) || leads_back(inner, root) ||
          !visited.insert(real_path(inner)).second) {
        contents.strays.add(inner);
      } else {
        waiting.insert(path + "/" + name);
      }
    }
    if (listing.images.size() > 0) {
      contents.folders.push_back({path, std::move(listing.images), named.label});
    }
  }
  return contents;
}

}  // namespace

bool leads_back(const std::string& folder, const std::string& root) {
  std::error_code error;
  if (!fs::is_symlink(folder, error)) return false;
  const fs::path target = real_path(folder);
  return std::ranges::mismatch(target, real_path(root)).in1 == target.end();
}

Index::Index(std::string root, const std::vector<ClassFolder>& classes, int threads)
    : root_(std::move(root)) {
  std::vector<ClassContents> found(classes.size());
  for_each_piece(std::ssize(classes), threads,
                 [&](int, int64_t piece) { found[piece] = search_class(root_, classes[piece]); });
  for (size_t i = 0; i < found.size(); ++i) {
    strays_.add(found[i].strays);
    if (found[i].folders.empty()) empty_classes_.push_back(classes[i].name);
    for (Folder& folder : found[i].folders) {
      folder.first = size_;
      size_ += folder.images.size();
      folders_.push_back(std::move(folder));
    }
  }
}

const Index::Folder& Index::folder_of(int64_t index) const {
  return *std::prev(std::ranges::upper_bound(folders_, index, {}, &Folder::first));
}

std::string Index::path(int64_t index) const {
  const Folder& folder = folder_of(index);
  return fmt::format("{}/{}/{}", root_, folder.path, folder.images[index - folder.first]);
}

std::vector<int64_t> Index::in_other_formats() const {
  std::vector<int64_t> indices;
  for (const Folder& folder : folders_) {
    for (int64_t i = 0; i < folder.images.size(); ++i) {
      if (names_another_format(folder.images[i])) indices.push_back(folder.first + i);
    }
  }
  return indices;
}

uint32_t Index::digest(uint32_t earlier) const {
  constexpr int64_t kSampledFiles = 64;
  constexpr int64_t kSampledBytes = 16384;
  uint32_t sum = earlier;
  const auto add = [&](const auto& values) { sum = trainbench::digest(values, sum); };
  for (const Folder& folder : folders_) {
    add(folder.path);
    add(std::array<int64_t, 2>{folder.label, folder.images.size()});
    for (int64_t i = 0; i < folder.images.size(); ++i) add(std::string_view(folder.images[i]));
  }
  // Names alone would not tell ImageNet from a resized copy of it.
  FileReader reader;
  const int64_t samples = std::min(size_, kSampledFiles);
  for (int64_t sample = 0; sample < samples; ++sample) {
    liveness().tick();
    try {
      add(reader.read(path(sample * size_ / samples), kSampledBytes));
      add(std::array{reader.file_bytes()});
    } catch (const InputError&) {
      add(std::array{sample});  // The loader reports the file when it reads it.
    }
  }
  return sum;
}

}  // namespace trainbench::photos
