#include "harness/tuning/form_probe.h"

#include "base/error.h"
#include "base/liveness.h"
#include "graph/compiler/fusion/fallback.h"

namespace trainbench {
namespace {

// Binds ops over one scratch buffer, since a whole step's memory may be too much to ask for.
class LoneBinder {
 public:
  LoneBinder(Backend& backend, Tuning tuning) : backend_(backend), tuning_(tuning) {}

  void bind(const Program& whole, const Op& op) {
    Program program{whole.tensors, {op}};
    int64_t bytes = 0;
    for (const TensorId id : operands(op)) {
      program.tensors[id].offset_bytes = bytes;
      bytes += round_up(program.tensors[id].bytes(), kTensorAlignment);
    }
    if (bytes > scratch_bytes_) {
      scratch_.reset();
      scratch_ = backend_.allocate(bytes);
      scratch_bytes_ = bytes;
    }
    Binding binding{program, std::vector<void*>(program.tensors.size())};
    for (const TensorId id : operands(op))
      binding.addresses[id] = scratch_.get() + program.tensors[id].offset_bytes;
    backend_.bind(binding, tuning_);
    liveness().tick();
  }

 private:
  Backend& backend_;
  Tuning tuning_;
  Buffer scratch_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

Fallbacks probe_fused_forms(Backend& backend, const Network& network, const ParameterLayout& layout,
                            CompileOptions options, Tuning tuning, bool insists) {
  LoneBinder binder(backend, tuning);
  std::string first_refusal;
  const auto refusal = [&](const Program& program, const Op& op) -> std::string {
    try {
      binder.bind(program, op);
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
