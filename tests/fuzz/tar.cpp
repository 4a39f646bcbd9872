// Fuzzes tar archives, plain and gzipped: no name may lead into a folder.
#include "datasets/fetch/tar.h"

#include "tests/fuzz/target.h"

void trainbench::fuzz(std::string_view input) {
  for (const auto& file : read_tar("tar", input))
    require(file.first.find('/') == std::string::npos);
}
