#include "harness/weights_file.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/files.h"
#include "base/safetensors.h"

namespace trainbench {
namespace {

constexpr std::string_view kCounter = "num_batches_tracked";

// DistributedDataParallel and torch.compile each wrap the model, and prefix every name.
std::string unwrapped(std::string_view name) {
  for (const std::string_view prefix : {"module.", "_orig_mod."}) {
    if (name.starts_with(prefix)) return unwrapped(name.substr(prefix.size()));
  }
  return std::string(name);
}

}  // namespace

StoredWeights load_weights(const std::filesystem::path& path, const ParameterLayout& layout) {
  const std::string contents = read_safetensors(path);
  StoredWeights stored{Weights(layout)};
  const auto describe = [&](const std::string& name) {
    return fmt::format("{}: '{}'", path.string(), name);
  };
  std::map<std::string, StoredTensor> tensors;
  for (const auto& [name, tensor] : parse_safetensors(path, contents).tensors) {
    if (!name.ends_with(kCounter)) {
      tensors[unwrapped(name)] = tensor;
    } else if (tensor.type == "I64" && !tensor.bytes.empty()) {
      stored.batches_tracked =
          std::clamp<int64_t>(tensor.integers(describe(name)).front(), 0, int64_t{1} << 60);
    }
  }
  for (const Parameter& parameter : layout.parameters()) {
    const auto node = tensors.extract(parameter.name);
    if (node.empty()) throw InputError("{} is missing", describe(parameter.name));
    if (node.mapped().dims != parameter.dims) {
      throw InputError("{} has shape {}, but the model needs {}", describe(parameter.name),
                       show_dims(node.mapped().dims), show_dims(parameter.dims));
    }
    const std::vector<float> values = node.mapped().floats(describe(parameter.name));
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      throw InputError("{} holds a value that is not finite", describe(parameter.name));
    }
    parameter.store(values, stored.weights.buffer_of(parameter));
  }
  if (!tensors.empty())
    throw InputError("{} is no part of this model", describe(tensors.begin()->first));
  return stored;
}

void save_weights(const std::filesystem::path& path, const ParameterLayout& layout,
                  const StoredWeights& stored) {
  Safetensors file{.metadata = {{"format", "pt"}}};
  std::vector<std::vector<float>> values;
  for (const Parameter& parameter : layout.parameters()) {
    values.push_back(parameter.load(stored.weights.buffer_of(parameter)));
    file.tensors[parameter.name] = {"F32", parameter.dims, std::as_bytes(std::span(values.back()))};
    if (parameter.role != Role::kRunningMean) continue;
    const std::string module = parameter.name.substr(0, parameter.name.rfind('.') + 1);
    file.tensors[module + std::string(kCounter)] = {
        "I64", {}, std::as_bytes(std::span(&stored.batches_tracked, 1))};
  }
  write_file(path, serialise(file));
}

}  // namespace trainbench
