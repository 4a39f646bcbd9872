// Fuzzes safetensors files: every tensor must convert to as many values as its shape has.
#include "base/formats/safetensors.h"

#include "tests/fuzz/target.h"

void trainbench::fuzz(std::string_view input) {
  for (const auto& [name, tensor] : parse_safetensors("file", input).tensors) {
    uint64_t count = 1;
    for (const int64_t dim : tensor.dims) count *= dim;
    const bool is_real = tensor.type.find('F') != std::string::npos;
    require(count == (is_real ? tensor.floats(name).size() : tensor.integers(name).size()));
  }
}
