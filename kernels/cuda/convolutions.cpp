#include "kernels/cuda/convolutions.h"

#include "base/error.h"
#include "kernels/cuda/engine_tuner.h"

namespace trainbench::cuda {
namespace {

// ResNet-50 has over a hundred graphs to tune, and a cold start should stay near a minute.
constexpr size_t kTunedCandidates = 6;

}  // namespace

Convolutions::Convolutions(Backend& backend, const Queue& compute, cudaStream_t side,
                           const CudaOptions& options)
    : backend_(backend),
      queue_(compute),
      side_stream_(side),
      options_(options),
      compute_{make_cudnn(compute.stream), make_device_memory(kWorkspaceBytes)} {}

Launch Convolutions::bind(const ConvGraph& graph, const Binding& binding, Tuning tuning,
                          Lane lane) {
  const Plan& plan = choose(graph, binding, tuning);
  if (lane == Lane::kCompute)
    return bind_plan(plan, graph, binding, compute_.handle.get(), compute_.workspace.get());
  if (!side_.handle) side_ = {make_cudnn(side_stream_), make_device_memory(kWorkspaceBytes)};
  return
      [this, launch = bind_plan(plan, graph, binding, side_.handle.get(), side_.workspace.get())] {
        order_after(side_stream_, queue_.stream, fork_);
        launch();
      };
}

void Convolutions::join_side_stream() const { order_after(queue_.stream, side_stream_, join_); }

const Plan& Convolutions::choose(const ConvGraph& graph, const Binding& binding, Tuning tuning) {
  const PlanTarget target{options_.precision, compute_.handle.get()};
  std::map<std::string, std::string>& chosen = backend_.choices().engines;
  const std::string wanted = chosen.contains(graph.key) ? chosen.at(graph.key) : "";
  const bool tunes = tuning == Tuning::kOn && wanted.empty();
  if (const auto known = plans_.find(graph.key);
      known != plans_.end() && !tunes && (wanted.empty() || wanted == known->second.engine)) {
    return known->second;
  }
  const std::vector<Plan> plans = build_plans(graph, target, tunes ? kTunedCandidates : 1, wanted);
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
    std::vector<Candidate> candidates;
    candidates.reserve(plans.size());
    for (const Plan& plan : plans) {
      candidates.push_back(
          {plan.engine, bind_plan(plan, graph, binding, target.handle, compute_.workspace.get())});
    }
    best = fastest_sound_engine(backend_, queue_, options_.precision, graph, binding, candidates);
    chosen[graph.key] = plans[best].engine;
  }
  return plans_.insert_or_assign(graph.key, plans[best]).first->second;
}

}  // namespace trainbench::cuda
