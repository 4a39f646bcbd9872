// Fuzzes IDX files, plain and gzipped: the values must fill the dimensions exactly.
#include "datasets/images/formats.h"

#include "tests/fuzz/target.h"

void trainbench::fuzz(std::string_view input) {
  const IdxArray array = parse_idx("idx", input);
  uint64_t count = 1;
  for (const int64_t dim : array.dims) count *= dim;
  require(count == array.values.size());
}
