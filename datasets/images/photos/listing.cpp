#include "datasets/images/photos/listing.h"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <limits>
#include <memory>
#include <span>

#include "base/error.h"
#include "base/liveness.h"
#include "base/system/files.h"
#include "base/text/text.h"

namespace trainbench::photos {
namespace {

// Together these are torchvision's list, so that both count the same files.
constexpr auto kOurExtensions = std::to_array<std::string_view>({".jpeg", ".jpg", ".png"});
constexpr auto kOtherExtensions =
    std::to_array<std::string_view>({".bmp", ".pgm", ".ppm", ".tif", ".tiff", ".webp"});

bool has_extension(std::string_view name, std::span<const std::string_view> extensions) {
  const size_t dot = name.rfind('.');
  return dot != std::string_view::npos &&
         std::ranges::count(extensions, lower(name.substr(dot))) > 0;
}

bool names_an_image(std::string_view name) {
  // macOS leaves "._NAME" beside each file that it copies.
  return !name.starts_with("._") &&
         (has_extension(name, kOurExtensions) || names_another_format(name));
}

// Left by Jupyter, Git, archivers and file servers. As classes they would renumber the rest.
bool names_a_system_folder(std::string_view name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir" || name == "lost+found";
}

// A link with an image's name is not followed here, since whole trees are made of links. A broken
// one is reported when it is read.
int type_of(DIR* folder, const dirent& entry, bool is_image) {
  if (entry.d_type == DT_LNK && is_image) return DT_REG;
  if (entry.d_type != DT_LNK && entry.d_type != DT_UNKNOWN) return entry.d_type;
  struct stat status{};
  if (::fstatat(::dirfd(folder), entry.d_name, &status, 0) != 0) return is_image ? DT_REG : DT_LNK;
  return IFTODT(status.st_mode);
}

}  // namespace

void Names::add(std::string_view name) {
  if (letters_.size() > std::numeric_limits<uint32_t>::max()) {
    throw InputError("one folder's file names are past the limit of 4 GiB");
  }
  starts_.push_back(letters_.size());
  letters_.append(name).push_back('\0');
}

void Names::sort() {
  letters_.shrink_to_fit();
  starts_.shrink_to_fit();
  std::ranges::sort(starts_, [&](uint32_t one, uint32_t other) {
    return std::strcmp(&letters_[one], &letters_[other]) < 0;
  });
}

void Strays::add(std::string path) { add(Strays{1, {std::move(path)}}); }

void Strays::add(const Strays& others) {
  constexpr size_t kExamples = 3;
  count += others.count;
  examples.insert(examples.end(), others.examples.begin(), others.examples.end());
  std::ranges::sort(examples);
  examples.resize(std::min(examples.size(), kExamples));
}

Listing list_folder(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(path.c_str()), ::closedir);
  if (!folder) fail_to("read", path, errno);
  Listing listing;
  for (int64_t seen = 0;; ++seen) {
    if (seen % 256 == 0) liveness().tick();
    errno = 0;
    const dirent* entry = ::readdir(folder.get());
    if (entry == nullptr && errno != 0) fail_to("read", path, errno);
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name == "." || name == "..") continue;
    const bool is_image = names_an_image(name);
    const int type = type_of(folder.get(), *entry, is_image);
    if (type == DT_REG && is_image) {
      listing.images.add(name);
    } else if (type == DT_DIR && !names_a_system_folder(name)) {
      listing.folders.emplace_back(name);
    } else {
      listing.strays.add(path + "/" + entry->d_name);
    }
  }
  listing.images.sort();
  std::ranges::sort(listing.folders);
  return listing;
}

bool names_another_format(std::string_view name) { return has_extension(name, kOtherExtensions); }

}  // namespace trainbench::photos
