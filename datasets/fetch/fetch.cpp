#include "datasets/fetch/fetch.h"

#include <archive.h>
#include <archive_entry.h>
#include <md5.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <thread>

#include "base/error.h"
#include "base/system/files.h"
#include "datasets/inflater.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;

std::string md5_of(std::string_view bytes) {
  std::array<char, MD5_DIGEST_STRING_LENGTH> text{};
  return MD5Data(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), text.data());
}

struct Flaw {
  std::string cause;           // Empty if the contents are right.
  bool is_other_data = false;  // Whole and sound, but not this file.
};

Flaw find_flaw(const RemoteFile& file, std::string_view contents) {
  const std::string sum = md5_of(contents);
  if (sum == file.md5) return {};
  if (contents.empty()) return {"the file is empty"};
  const size_t first = contents.find_first_not_of("\xEF\xBB\xBF \t\r\n");
  if (first != std::string_view::npos && contents[first] == '<') {
    return {"an HTML or XML page, not the data"};
  }
  const std::string wrong = fmt::format("wrong checksum: MD5 {}, not {}", sum, file.md5);
  try {
    if (md5_of(Inflater(wrong, contents).take(file.max_bytes)) == file.unzipped_md5) return {};
  } catch (const InputError& error) {
    return {error.what()};
  }
  return {wrong, contents.starts_with("\x1F\x8B")};
}

// A user name and password must stay out of logs.
std::string without_credentials(std::string url) {
  const size_t host = url.find("://") + 3;
  const size_t at = url.rfind('@', url.find('/', host));
  if (at != std::string::npos && at >= host) url.erase(host, at + 1 - host);
  return url;
}

// Moves the mirror that had the file to the front, so that a dead one is waited for only once.
std::string download_from_any(std::vector<std::string>& mirrors, const RemoteFile& file,
                              const FetchOptions& options) {
  constexpr int kRounds = 3;
  std::vector<std::string> remaining = mirrors;
  std::string last;
  for (int round = 0; round < kRounds && !remaining.empty(); ++round) {
    std::this_thread::sleep_for(std::chrono::seconds(round));
    for (const std::string& mirror : std::exchange(remaining, {})) {
      const std::string url = mirror + (mirror.ends_with('/') ? "" : "/") + file.name;
      Download got = download(url, file, options);
      if (got.failure.empty()) got.failure = find_flaw(file, got.contents).cause;
      if (got.failure.empty()) {
        options.note(fmt::format("{}: {} bytes, checksum verified", without_credentials(url),
                                 got.contents.size()));
        std::ranges::stable_partition(mirrors, [&](const auto& other) { return other == mirror; });
        return std::move(got.contents);
      }
      options.warn(fmt::format("{}: {}", without_credentials(url), got.failure));
      last = got.failure;
      if (got.is_transient) remaining.push_back(mirror);
    }
  }
  throw RunError("download_failed", "no mirror gave {} (the last: {}); --mirror names another",
                 file.name, last);
}

[[noreturn]] void refuse_to_replace(const fs::path& path) {
  throw InputError("{}: holds other data; move it, or choose another folder with --output",
                   path.string());
}

// The folder's own copy, if it is right. A damaged one may be replaced, but other data may not.
std::optional<std::string> read_existing(const fs::path& path, const RemoteFile& file,
                                         const FetchOptions& options) {
  std::error_code error;
  // An unzipped file is the one that a run would read.
  const fs::path plain = fs::path(path).replace_extension();
  const bool is_unzipped = !file.unzipped_md5.empty() && fs::is_regular_file(plain, error);
  const fs::path& kept = is_unzipped ? plain : path;
  if (!fs::exists(kept, error)) return std::nullopt;
  if (!fs::is_regular_file(kept, error)) refuse_to_replace(kept);
  std::string contents = read_file(kept, file.max_bytes);
  const Flaw flaw = find_flaw(file, contents);
  if (flaw.cause.empty()) {
    options.note(kept.string() + ": already here, checksum verified");
    return contents;
  }
  if (flaw.is_other_data || is_unzipped) refuse_to_replace(kept);
  options.warn(fmt::format("{}: {}; fetching it again", kept.string(), flaw.cause));
  return std::nullopt;
}

// The wanted members of a tar archive, plain or gzipped, whatever folders it puts them in.
std::map<std::string, std::string> read_members(const RemoteFile& file, std::string_view contents) {
  const std::unique_ptr<archive, int (*)(archive*)> owner(archive_read_new(), archive_read_free);
  archive* reader = owner.get();
  const auto checked = [&](auto status) {
    if (status >= ARCHIVE_WARN) return status;
    const char* cause = archive_error_string(reader);
    throw InputError("{}: cannot unpack: {}", file.name, cause != nullptr ? cause : "damaged");
  };
  // Each further format would link more libraries.
  archive_read_support_filter_gzip(reader);
  archive_read_support_format_tar(reader);
  checked(archive_read_open_memory(reader, contents.data(), contents.size()));
  std::map<std::string, std::string> files;
  for (archive_entry* entry{}; checked(archive_read_next_header(reader, &entry)) != ARCHIVE_EOF;) {
    const char* path = archive_entry_pathname(entry);
    if (path == nullptr || archive_entry_filetype(entry) != AE_IFREG) continue;
    const std::string name = fs::path(path).filename();
    if (std::ranges::count(file.members, name) == 0) continue;
    std::string& bytes = files[name] = std::string(archive_entry_size(entry), '\0');
    checked(archive_read_data(reader, bytes.data(), bytes.size()));
  }
  return files;
}

// Only after the checksum is verified, and only under the catalogue's own names.
void unpack(const RemoteFile& file, std::string_view contents, const fs::path& folder) {
  const auto files = read_members(file, contents);
  // The first goes last: a run refuses a set that lacks it, should this be interrupted.
  for (const std::string& member : std::views::reverse(file.members)) {
    if (!files.contains(member)) throw InputError("{}: has no {}", file.name, member);
    write_file(folder / member, files.at(member));
  }
}

}  // namespace

void fetch_dataset(const RemoteDataset& dataset, const fs::path& folder,
                   const FetchOptions& options) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw InputError("{}: cannot make this folder: {}", folder.string(), error.message());
  std::vector<std::string> mirrors = dataset.mirrors;
  for (const RemoteFile& file : dataset.files) {
    const fs::path path = folder / file.name;
    std::optional<std::string> contents = read_existing(path, file, options);
    if (!contents) {
      require_writable(path);
      contents = download_from_any(mirrors, file, options);
      write_file(path, *contents);
    }
    if (!file.members.empty()) unpack(file, *contents, folder);
  }
}

}  // namespace trainbench
