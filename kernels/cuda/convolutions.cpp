#include "kernels/cuda/convolutions.h"

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace trainbench::cuda {
namespace {

// ResNet-50 has over a hundred graphs to tune, and a cold start should stay near a minute.
constexpr size_t kTunedCandidates = 6;

}  // namespace

Convolutions::Convolutions(Backend& backend, const Queue& compute, cudaStream_t side,
                           CudaOptions options)
    : backend_(backend),
      queue_(compute),
      options_(std::move(options)),
      compute_{compute.stream, make_cudnn(compute.stream)},
      side_{side, make_cudnn(side)} {}

PlanRunner Convolutions::runner(Station& station, int64_t workspace_bytes) {
  Buffer workspace = station.workspace.lock();
  if (!workspace || station.workspace_bytes < workspace_bytes) {
    // Earlier launches keep the smaller ones. Doubling bounds what those add up to.
    station.workspace_bytes =
        static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(workspace_bytes, 256)));
    station.workspace = workspace = backend_.allocate(station.workspace_bytes);
  }
  return {station.handle.get(), station.stream, workspace};
}

Launch Convolutions::bind(const ConvGraph& graph, const Binding& binding, Tuning tuning,
                          Lane lane) {
  const Plan& plan = choose(graph, binding, tuning);
  Launch launch = bind_plan(plan, graph, binding,
                            runner(lane == Lane::kSide ? side_ : compute_, plan.workspace_bytes));
  if (lane != Lane::kSide) return launch;
  return [this, launch] {
    order_after(side_.stream, compute_.stream, fork_);
    launch();
  };
}

void Convolutions::join_side_stream() const { order_after(compute_.stream, side_.stream, join_); }

std::vector<Candidate> Convolutions::bind_candidates(const std::vector<Plan>& plans,
                                                     const ConvGraph& graph,
                                                     const Binding& binding) {
  const PlanRunner shared =
      runner(compute_, std::ranges::max(plans, {}, &Plan::workspace_bytes).workspace_bytes);
  std::vector<Candidate> candidates;
  candidates.reserve(plans.size());
  for (const Plan& plan : plans)
    candidates.push_back({plan.engine, bind_plan(plan, graph, binding, shared)});
  return candidates;
}

const Plan& Convolutions::choose(const ConvGraph& graph, const Binding& binding, Tuning tuning) {
  const PlanTarget target{options_.precision, compute_.handle.get()};
  std::map<std::string, std::string>& chosen = backend_.choices().engines;
  const std::string wanted = chosen.contains(graph.key) ? chosen.at(graph.key) : "";
  const bool tunes = tuning == Tuning::kOn && wanted.empty();
  if (const auto known = plans_.find(graph.key);
      known != plans_.end() && !tunes && (wanted.empty() || wanted == known->second.engine)) {
    return known->second;
  }
  std::vector<Plan> plans = build_plans(graph, target, tunes ? kTunedCandidates : 1, wanted);
  if (options_.on_progress) options_.on_progress();
  if (plans.empty() && !wanted.empty()) {
    throw RunError("cudnn_error", "cuDNN no longer offers {} for {}; run with --tuning-cache off",
                   wanted, graph.key);
  }
  if (plans.empty()) {
    throw RunError(graph.is_fused ? "unsupported" : "cudnn_error",
                   "cuDNN has no {} engine for {} on this GPU", name(options_.precision),
                   graph.key);
  }
  size_t best = 0;
  if (tunes) {
    // A workspace that does not fit is no reason to give the other candidates up.
    const int64_t room = backend_.free_bytes() / 4;
    plans.erase(std::remove_if(plans.begin() + 1, plans.end(),
                               [&](const Plan& plan) { return plan.workspace_bytes > room; }),
                plans.end());
    best = fastest_sound_engine(backend_, queue_, options_.precision, graph, binding,
                                bind_candidates(plans, graph, binding));
    chosen[graph.key] = plans[best].engine;
  } else if (wanted.empty() &&
             !launches(backend_, bind_candidates(plans, graph, binding).front())) {
    // Found out now, and not an epoch later. If none launches, the first one's error will say why.
    plans = build_plans(graph, target, kTunedCandidates);
    const std::vector<Candidate> all = bind_candidates(plans, graph, binding);
    best = (std::ranges::find_if(all,
                                 [&](const Candidate& each) { return launches(backend_, each); }) -
            all.begin()) %
           all.size();
  }
  return plans_.insert_or_assign(graph.key, plans[best]).first->second;
}

}  // namespace trainbench::cuda
