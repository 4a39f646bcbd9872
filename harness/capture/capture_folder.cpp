#include "harness/capture/capture_folder.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>

#include "base/error.h"
#include "base/system/files.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCaptureSchemaKey = "trainbench.capture";

// The entries named PREFIX, a number, SUFFIX; by that number.
std::map<int64_t, fs::path> numbered_in(const fs::path& folder, std::string_view prefix,
                                        std::string_view suffix) {
  std::map<int64_t, fs::path> found;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(prefix) || !name.ends_with(suffix)) continue;
    if (const auto number =
            parse_integer(name.substr(prefix.size(), name.size() - prefix.size() - suffix.size())))
      found[*number] = entry.path();
  }
  if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory)
    throw InputError("{}: cannot read: {}", folder.string(), error.message());
  return found;
}

}  // namespace

std::string worker_name(int64_t rank) { return fmt::format("worker_{}", rank); }

void write_captured_step(const fs::path& folder, int rank, int64_t step, const Strings& order,
                         Safetensors& file) {
  file.metadata = {{kCaptureSchemaKey, "1"}, {"order", join(order, ",")}};
  write_safetensors(folder / worker_name(rank) / fmt::format("step_{:09}.safetensors", step), file);
}

CaptureIndex index_capture(const fs::path& folder) {
  CaptureIndex index;
  for (const auto& [rank, worker] : numbered_in(folder, "worker_", "")) {
    for (const auto& [step, path] : numbered_in(worker, "step_", ".safetensors"))
      index[step][rank] = path;
  }
  return index;
}

CapturedStep::CapturedStep(const fs::path& path) {
  std::error_code error;
  const size_t size = fs::file_size(path, error);
  if (error || size == 0)
    throw InputError("{}: cannot read: {}", path.string(), error ? error.message() : "it is empty");
  const FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open()) fail_to("read", path, errno);
  void* bytes = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (bytes == MAP_FAILED) fail_to("read", path, errno);
  const std::shared_ptr<void> mapping(bytes, [size](void* address) { ::munmap(address, size); });
  file_ = parse_safetensors(path, {static_cast<const char*>(bytes), size});
  file_.storage = {mapping};
  // A file that another program wrote has neither key.
  if (file_.metadata.contains(kCaptureSchemaKey) && file_.metadata[kCaptureSchemaKey] != "1") {
    throw InputError("{}: format {} is not one that this release reads (1); upgrade trainbench",
                     path.string(), quote(file_.metadata[kCaptureSchemaKey]));
  }
  std::map<std::string, StoredTensor> unlisted = file_.tensors;
  for (const std::string& name : split(file_.metadata["order"], ',')) {
    if (unlisted.erase(name) > 0) names_.push_back(name);
  }
  for (const auto& [name, tensor] : unlisted) names_.push_back(name);
}

const StoredTensor* CapturedStep::find(const std::string& name) const {
  const auto found = file_.tensors.find(name);
  return found == file_.tensors.end() ? nullptr : &found->second;
}

}  // namespace trainbench
