// Asks a device about each fused op.
#include "base/error.h"
#include "base/liveness.h"
#include "graph/compiler/fusion/fallback.h"
#include "harness/tuning/tuner.h"

namespace trainbench {
namespace {

// Over a buffer of its own, since a whole step's memory may be too much to ask for.
void bind_alone(Backend& backend, const Program& whole, const Op& op, Tuning tuning) {
  Program program{whole.tensors, {op}};
  int64_t bytes = 0;
  for (const TensorId id : operands(op)) {
    program.tensors[id].offset_bytes = bytes;
    bytes += round_up(program.tensors[id].bytes(), kTensorAlignment);
  }
  const Buffer scratch = backend.allocate(bytes);
  Binding binding{program, std::vector<void*>(program.tensors.size())};
  for (const TensorId id : operands(op))
    binding.addresses[id] = scratch.get() + program.tensors[id].offset_bytes;
  backend.bind(binding, tuning);
  liveness().tick();
}

}  // namespace

Fallbacks probe_fused_forms(Backend& backend, const Network& network, const ParameterLayout& layout,
                            CompileOptions options, Tuning tuning, bool insists) {
  std::string first_refusal;
  const auto refusal = [&](const Program& program, const Op& op) -> std::string {
    try {
      bind_alone(backend, program, op, tuning);
      return {};
    } catch (const RunError& error) {
      const std::string_view code = error.code();
      if (code != "unsupported" && (insists || code != "candidate_rejected")) throw;
      if (first_refusal.empty()) first_refusal = error.what();
      return error.what();
    }
  };
  options.schedule.fallbacks = find_fallbacks(network, layout, options, refusal);
  if (insists && !first_refusal.empty() && !adds_fused_forms(network, layout, options)) {
    throw RunError("unsupported", "no layer can use fusion level '{}': {}",
                   name(options.schedule.fusion), first_refusal);
  }
  return options.schedule.fallbacks;
}

}  // namespace trainbench
