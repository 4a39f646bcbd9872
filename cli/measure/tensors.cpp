// `trainbench tensors`: list what a run captured, or find where two runs first differ.
#include <nlohmann/json.hpp>
#include <set>

#include "base/formats/json.h"
#include "base/text/console.h"
#include "cli/commands.h"
#include "harness/capture/differences.h"
#include "results/record/verdict.h"

namespace trainbench {
namespace {

struct TensorsOptions {
  std::string folder;
  std::string against;
  std::optional<double> tolerance;
  bool json = false;
};

CaptureIndex open_capture(const std::string& folder) {
  CaptureIndex index = index_capture(folder);
  if (!index.empty()) return index;
  if (!std::filesystem::exists(folder)) throw InputError("{}: no such folder", folder);
  throw InputError("{}: no captured tensors here; `run --capture DIR` writes DIR/worker_0/",
                   folder);
}

int list(const TensorsOptions& options) {
  std::set<int64_t> ranks;
  Strings steps;
  std::vector<int64_t> step_numbers;
  NamedValues<std::vector<int64_t>> shapes;
  for (const auto& [step, workers] : open_capture(options.folder)) {
    steps.push_back(std::to_string(step));
    step_numbers.emplace_back(step);
    for (const auto& [rank, path] : workers) {
      ranks.insert(rank);
      const CapturedStep file(path);
      for (const std::string& name : file.names()) {
        if (!shapes.contains(name)) shapes[name] = file.find(name)->dims;
      }
    }
  }
  Strings workers;
  for (const int64_t rank : ranks) workers.push_back(worker_name(rank));
  std::string text = fmt::format("workers  {}\nsteps    {}\ntensors  {}\n", join(workers),
                                 join(steps), shapes.size());
  size_t width = 0;
  for (const auto& [name, dims] : shapes) width = std::max(width, name.size());
  JsonOut tensors = JsonOut::array();
  for (const auto& [name, dims] : shapes) {
    text += fmt::format("  {:<{}}  {}\n", printable(name), width, show_dims(dims));
    tensors.push_back({{"name", name}, {"shape", dims}});
  }
  const JsonOut json{{"workers", workers}, {"steps", step_numbers}, {"tensors", tensors}};
  print_output(options.json ? json_text(json) + "\n" : text);
  return 0;
}

int compare(const TensorsOptions& options) {
  const CaptureComparison result = compare_captures(
      open_capture(options.folder), open_capture(options.against), options.tolerance.value_or(0));
  if (!result.first && result.agreeing == 0)
    throw InputError("{} and {} have no tensor of one step and worker in common", options.folder,
                     options.against);
  Verdict verdict = result.first_unmatched.empty() ? Verdict::kPass : Verdict::kInconclusive;
  std::string text = fmt::format("the runs agree in {}\n", count_of(result.agreeing, "tensor"));
  JsonOut first;
  if (const std::optional<FirstDifference>& at = result.first) {
    verdict = Verdict::kFail;
    text = fmt::format("the runs first differ at step {}, in {} on {}\n  {}\n", at->step,
                       printable(at->tensor), worker_name(at->rank), at->detail);
    if (at->difference)
      text += fmt::format("  that is {:.3g} of the largest magnitude\n", *at->difference);
    first = {{"step", at->step},
             {"worker", worker_name(at->rank)},
             {"tensor", at->tensor},
             {"difference", or_null(at->difference)},
             {"detail", at->detail}};
  }
  if (!result.first_unmatched.empty())
    print_diagnostic("note", fmt::format("not all could be compared: only one run has {}",
                                         result.first_unmatched));
  const JsonOut json{
      {"verdict", name_of(verdict)}, {"agreeing", result.agreeing}, {"first_difference", first}};
  print_output(options.json ? json_text(json) + "\n" : text);
  return exit_status(verdict);
}

}  // namespace

Command tensors_command() {
  Command command("tensors",
                  "List the tensors that a run captured, or find where two runs first differ",
                  "trainbench tensors new-image/ --against old-image/ --tolerance 1e-3");
  auto& options = command.state<TensorsOptions>();
  command.text("DIR", "DIR", options.folder, "What `run --capture` wrote");
  command.text("--against", "DIR", options.against,
               "Name the first step and tensor that differ from this run's");
  command.real("--tolerance", options.tolerance, {},
               "A difference to allow, as a share of a tensor's largest magnitude; default 0");
  command.flag("--json", options.json, "Print JSON");
  command.action = [&options] {
    if (options.tolerance && options.against.empty())
      throw InputError("--tolerance needs --against DIR");
    return options.against.empty() ? list(options) : compare(options);
  };
  return command;
}

}  // namespace trainbench
