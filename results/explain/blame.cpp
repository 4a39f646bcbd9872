#include "results/explain/blame.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "base/statistics.h"
#include "results/record/metrics.h"

namespace trainbench {
namespace {

void explain_phase(const Runs& baseline, const Runs& candidate, Finding& finding) {
  JsonOut phase;
  std::string detail;
  double most = 0;
  double total = 0;
  for (const std::string& metric : phase_metrics()) {
    const std::vector<double> before = values_of(baseline, metric);
    const std::vector<double> after = values_of(candidate, metric);
    if (before.empty() || after.empty()) continue;
    const double extra = mean(after) - mean(before);
    total += extra;
    if (extra <= most) continue;
    most = extra;
    phase = {{"metric", metric}, {"baseline", mean(before)}, {"candidate", mean(after)}};
    detail = fmt::format("{} took the most extra time: {:.4g} -> {:.4g} ms a step", metric,
                         mean(before), mean(after));
  }
  if (total > 0 && finding.verdict != Verdict::kPass) finding.details.push_back(detail);
  finding.add({{"phase", total > 0 ? phase : JsonOut()}});
}

struct OpChange {
  std::string op;
  double before_ms = 0;
  double after_ms = 0;

  [[nodiscard]] double extra_ms() const { return after_ms - before_ms; }
};

// Medians over the runs that have a profile. An op that a run lacks took it no time.
std::map<std::string, double> op_times(Runs runs) {
  std::erase_if(runs, [](const Record* run) { return run->op_ms.empty(); });
  std::map<std::string, std::vector<double>> all;
  for (const Record* run : runs) {
    for (const auto& [op, ms] : run->op_ms) all[op].push_back(ms.number().value_or(0));
  }
  std::map<std::string, double> medians;
  for (auto& [op, times] : all) {
    times.resize(runs.size());
    medians[op] = median(times);
  }
  return medians;
}

void explain_ops(const Runs& baseline, const Runs& candidate, Finding& finding) {
  constexpr double kShareToName = 0.8;
  constexpr size_t kMostNamed = 5;
  std::map<std::string, double> before = op_times(baseline);
  std::map<std::string, double> after = op_times(candidate);
  std::vector<OpChange> changes;
  double gained = 0;
  double net = 0;
  double whole = 0;
  if (!before.empty() && !after.empty() && finding.verdict != Verdict::kPass) {
    for (const auto& [op, ms] : before) after.try_emplace(op, 0);
    for (const auto& [op, ms] : after) {
      const double extra = changes.emplace_back(OpChange{op, before[op], ms}).extra_ms();
      gained += std::max(extra, 0.0);
      net += extra;
      whole += ms;
    }
  }
  // Where the loss is in the loader or the network, the ops differ by their noise alone.
  const std::vector<double> old_steps = values_of(baseline, "step_ms_p50");
  const std::vector<double> new_steps = values_of(candidate, "step_ms_p50");
  const double step_extra =
      old_steps.empty() || new_steps.empty() ? 0 : median(new_steps) - median(old_steps);
  const double noise = finding.verdict == Verdict::kFail ? 0 : whole / 10;
  if (net <= std::max(step_extra / 4, noise)) changes.clear();
  std::ranges::stable_sort(changes, std::greater(), &OpChange::extra_ms);
  JsonOut named = JsonOut::array();
  Strings texts;
  double share = 0;
  for (const OpChange& change : changes) {
    if (share >= kShareToName || texts.size() == kMostNamed) break;
    const double own = change.extra_ms() / gained;
    share += own;
    named.push_back({{"op", change.op},
                     {"baseline_ms", change.before_ms},
                     {"candidate_ms", change.after_ms},
                     {"share", own}});
    texts.push_back(fmt::format("{} {:.0f}% ({:.3g} -> {:.3g} ms)", change.op, 100 * own,
                                change.before_ms, change.after_ms));
  }
  if (!texts.empty()) finding.details.push_back("the ops that account for it: " + join(texts));
  finding.add({{"ops", named}});
}

struct Comparison {
  Finding* finding;
  const Record* run;  // Of the candidate.
  std::string builds;

  [[nodiscard]] std::string field(const char* name) const { return text_of(run->workload, name); }
  [[nodiscard]] bool is_native() const { return field("engine") == "trainbench"; }
  [[nodiscard]] bool fails() const { return finding->verdict == Verdict::kFail; }
  // As a logarithm: the estimate, or the end of the interval that is worst for the candidate.
  [[nodiscard]] double loss(bool at_worst = false) const {
    const JsonOut& data = *finding->data;
    const bool is_rate = data.at("better") == name_of(Better::kHigher);
    const char* worst = is_rate ? "low" : "high";
    const JsonOut& ratio = data.at(at_worst ? worst : "ratio");
    return ratio.is_number() ? (is_rate ? -1 : 1) * std::log(ratio.get<double>()) : INFINITY;
  }
  [[nodiscard]] std::string change() const {
    return show_change(finding->data->at("ratio").get<double>() - 1);
  }
};

// The one of the other kind that is most like it; null if there is none.
const Comparison* counterpart(const Comparison& own, const std::vector<Comparison>& all) {
  const Comparison* best = nullptr;
  std::array<bool, 6> best_likeness{};
  for (const Comparison& other : all) {
    if (other.is_native() == own.is_native() || other.builds != own.builds ||
        other.field("device") != own.field("device"))
      continue;
    const auto same = [&](const char* name) { return other.field(name) == own.field(name); };
    const std::array likeness{same("ranks"),
                              same("model"),
                              same("precision"),
                              same("batch_size"),
                              other.finding->metric == own.finding->metric,
                              other.fails()};
    if (best != nullptr && likeness <= best_likeness) continue;
    best = &other;
    best_likeness = likeness;
  }
  return best;
}

std::pair<const char*, std::string> layer_of(const Comparison& native,
                                             const Comparison& framework) {
  constexpr const char* kSystem = "the hardware, the driver, a shared library or a shared setting";
  const bool is_much_less = native.loss(true) < framework.loss() / 2;
  if (native.fails() && !framework.fails()) {
    return {"system", fmt::format("{}; the framework's run changed by {}, and may bring libraries "
                                  "of its own",
                                  kSystem, framework.change())};
  }
  if (native.fails() && is_much_less) {
    return {"both", fmt::format("the framework, and also {}; the framework's run changed by {} and "
                                "the native one by {}",
                                kSystem, framework.change(), native.change())};
  }
  if (native.fails()) {
    return {"system",
            fmt::format("{}, since the native run ({}) and the framework's ({}) both slowed",
                        kSystem, native.change(), framework.change())};
  }
  if (native.finding->verdict == Verdict::kPass || is_much_less) {
    return {"framework",
            fmt::format("the framework, since the native run did not slow with it ({})",
                        native.change())};
  }
  return {"unknown",
          "not known, since the native runs are too noisy to say whether they slowed too"};
}

}  // namespace

void explain_step(const Runs& baseline, const Runs& candidate, Finding& finding) {
  explain_phase(baseline, candidate, finding);
  explain_ops(baseline, candidate, finding);
}

void blame_layers(const std::vector<RunGroup>& groups, std::vector<Finding>& findings) {
  std::map<std::string_view, const RunGroup*> by_name;
  for (const RunGroup& group : groups) by_name[group.name] = &group;
  std::vector<Comparison> comparisons;
  for (Finding& finding : findings) {
    const auto found = by_name.find(finding.subject);
    if (!finding.data || found == by_name.end() || !is_speed(finding.metric)) continue;
    const auto& [name, runs, baseline] = *found->second;
    // An engine adds its framework to a build that names none, so that is no part of the match.
    std::string builds;
    for (const Record* run : {baseline.front(), runs.front()})
      builds += text_of(run->build, "image") + "\n" + text_of(run->build, "commit") + "\n";
    comparisons.push_back({&finding, runs.front(), builds});
  }
  for (const Comparison& own : comparisons) {
    const Comparison* other = own.fails() ? counterpart(own, comparisons) : nullptr;
    if (other == nullptr) continue;
    const auto [layer, text] = own.is_native() ? layer_of(own, *other) : layer_of(*other, own);
    // A native run cannot be slowed by the framework, whatever that did.
    const bool is_system = own.is_native() && std::string_view(layer) == "both";
    own.finding->add({{"layer", is_system ? "system" : layer}});
    own.finding->details.insert(own.finding->details.begin(), "at fault: " + text);
  }
}

}  // namespace trainbench
