#include "datasets/fetch/tar.h"

#include <cstdlib>

#include "base/error.h"
#include "datasets/inflater.h"

namespace trainbench {

// It sees only archives whose checksum is known, so long names and sparse files never arise.
std::map<std::string, std::string> read_tar(const std::string& name, std::string_view contents) {
  constexpr size_t kBlock = 512;
  Inflater archive(name, contents);
  const auto take = [&](size_t count) {
    std::string bytes = archive.take(count);
    if (bytes.size() < count) throw InputError("{}: truncated: the archive stops short", name);
    return bytes;
  };
  std::map<std::string, std::string> files;
  for (std::string header = take(kBlock); header[0] != '\0'; header = take(kBlock)) {
    const std::string path = header.substr(0, std::min<size_t>(header.find('\0'), 100));
    const size_t size = std::strtoull(header.substr(124, 12).c_str(), nullptr, 8);
    const char type = header[156];
    std::string bytes = take(size);
    take((kBlock - (size % kBlock)) % kBlock);
    if (type == '0' || type == '\0') files[path.substr(path.rfind('/') + 1)] = std::move(bytes);
  }
  return files;
}

}  // namespace trainbench
