#include "graph/compiler/fusion/fallback.h"

#include <algorithm>
#include <utility>

namespace trainbench {

Fallbacks find_fallbacks(const Network& network, const ParameterLayout& layout,
                         CompileOptions options, const Refusal& refusal) {
  Fallbacks& fallbacks = options.schedule.fallbacks;
  const Fallbacks given = std::exchange(fallbacks, {});
  const std::vector<FusedForm> wanted = compile(network, layout, options).fused_forms;
  fallbacks = given;
  Program program;
  // Each fallback changes the ops around it, which may be refused in their turn.
  for (bool is_settled = false; !is_settled;) {
    is_settled = true;
    program = compile(network, layout, options);
    std::map<size_t, std::string> last_forms;
    for (const FusedForm& form : program.fused_forms) last_forms[form.op] = form.name;
    for (const auto& [op, name] : last_forms) {
      const std::string why = refusal(program, program.ops[op]);
      if (why.empty()) continue;
      fallbacks.emplace(name, why);
      is_settled = false;
    }
  }
  for (const FusedForm& form : wanted) {
    if (std::ranges::count(program.fused_forms, form.name, &FusedForm::name) == 0)
      fallbacks.emplace(form.name, "it needs another form of this layer, which fell back");
  }
  return fallbacks;
}

bool adds_fused_forms(const Network& network, const ParameterLayout& layout,
                      CompileOptions options) {
  const size_t count = compile(network, layout, options).fused_forms.size();
  Fusion& fusion = options.schedule.fusion;
  fusion = fusion == Fusion::kFull ? Fusion::kSums : Fusion::kKernels;
  return count > compile(network, layout, options).fused_forms.size();
}

}  // namespace trainbench
