#include "harness/capture/recorder.h"

#include "base/error.h"
#include "base/text/console.h"
#include "harness/capture/capture_folder.h"
#include "harness/capture/reductions.h"

namespace trainbench {
namespace {

constexpr const char* kImages = "input/images";
constexpr const char* kLabels = "input/labels";

bool is_read_first(Region region) {
  return region == Region::kWeights || region == Region::kStatistics;
}

}  // namespace

// The tensors of one step on one rank.
class TensorRecorder::Snapshot {
 public:
  Snapshot(const RunPlan& plan, ModelMemory& memory, int64_t step)
      : plan_(plan), memory_(memory), step_(step), before_(memory.state()) {}

  void take(const Source& source, const Program& program, int64_t images) {
    Strings reductions;
    bool is_whole = false;
    for (const Collection* collection : source.collections) {
      if (!collection->saves(step_, plan_.data.sharding.rank)) continue;
      is_whole = is_whole || collection->reductions.empty() || collection->keeps_tensors;
      reductions.insert(reductions.end(), collection->reductions.begin(),
                        collection->reductions.end());
    }
    if ((!is_whole && reductions.empty()) || (source.parameter == nullptr && images == 0)) return;
    auto [dims, values] = read(source, program, images);
    if (is_whole || dims.empty()) order_.push_back(source.name);
    for (const std::string& reduction : reduction_names()) {
      if (dims.empty() || !includes(reductions, reduction)) continue;
      file_.add(order_.emplace_back(fmt::format("{}:{}", source.name, reduction)), {},
                std::vector{static_cast<float>(reduce(reduction, values))});
    }
    if (is_whole || dims.empty()) file_.add(source.name, dims, std::move(values));
  }

  void write(const std::string& folder) {
    if (order_.empty()) return;
    const auto is_input = [](const std::string& name) { return name.starts_with("input/"); };
    std::ranges::stable_partition(order_, is_input);
    write_captured_step(folder, plan_.data.sharding.rank, step_, order_, file_);
  }

 private:
  std::pair<std::vector<int64_t>, std::vector<float>> read(const Source& source,
                                                           const Program& program, int64_t images) {
    if (source.name == kLabels)
      return {{images}, memory_.read(program.tensors[program.inputs.at("labels")])};
    if (source.name == kImages) {
      const ImageSize& size = plan_.data.set.image;
      return {{images, size.height, size.width, size.channels},
              memory_.read(program.tensors[program.inputs.at("pixels")])};
    }
    if (source.parameter == nullptr) {
      return {{},
              {static_cast<float>((memory_.state().loss_sum - before_.loss_sum) /
                                  static_cast<double>(images))}};
    }
    std::vector<float>& flat = regions_[source.region];
    if (flat.empty()) flat = memory_.read(source.region);
    std::vector<float> values = source.parameter->load(flat);
    if (source.region == Region::kGradients) {
      for (float& value : values) value /= before_.loss_scale;
    }
    return {source.parameter->dims, std::move(values)};
  }

  const RunPlan& plan_;
  ModelMemory& memory_;
  int64_t step_;
  StepState before_;
  std::map<Region, std::vector<float>> regions_;
  Strings order_;
  TensorFile file_;
};

TensorRecorder::TensorRecorder(const RunPlan& plan, bool resumes)
    : capture_(*plan.capture), plan_(plan) {
  list_sources();
  for (const Collection& collection : capture_.collections) {
    const auto is_in = [&](const Source& source) {
      return std::ranges::count(source.collections, &collection) > 0;
    };
    if (std::ranges::any_of(sources_, is_in)) continue;
    if (!collection.patterns.empty()) {
      throw InputError("no tensor's name matches {}; names look like {}, gradient/{} and loss",
                       quote(join(collection.patterns)), plan.layout.parameters().back().name,
                       plan.layout.parameters().back().name);
    }
    capture_.notes.push_back(fmt::format("this run has no '{}' to capture", collection.name));
  }
  if (sources_.empty()) throw InputError("{}", capture_.notes.back());
  if (!resumes && !index_capture(capture_.folder).empty())
    throw InputError("{} holds an earlier run's tensors; give another folder, or remove it",
                     capture_.folder);
  const auto is_saver = [&](const Collection& each) {
    return plan.data.sharding.rank == 0 || each.has_all_workers;
  };
  if (std::ranges::none_of(capture_.collections, is_saver)) return;
  const auto own = std::filesystem::path(capture_.folder) / worker_name(plan.data.sharding.rank);
  make_folder(own);
  require_writable(own / "step");
  if (plan.data.sharding.rank != 0) return;
  for (const std::string& note : capture_.notes) print_diagnostic("note", note);
}

void TensorRecorder::add(Source source) {
  for (const Collection& collection : capture_.collections) {
    if (collection.holds(source.name, source.kind)) source.collections.push_back(&collection);
  }
  if (!source.collections.empty()) sources_.push_back(std::move(source));
}

void TensorRecorder::list_sources() {
  const std::vector<Parameter>& backwards = plan_.layout.parameters();
  for (const char* name : {kImages, kLabels}) add({name, "inputs", Region::kInput});
  for (size_t i = backwards.size(); i-- > 0;) {
    const Parameter& p = backwards[i];
    if (p.is_trained()) {
      add({p.name, p.role == Role::kBias ? "biases" : "weights", Region::kWeights, &p});
    } else {
      add({p.name, "buffers", Region::kStatistics, &p});
    }
  }
  add({"loss", "losses", Region::kState});
  if (!plan_.is_training) return;
  for (const Parameter& p : backwards) {
    if (p.is_trained()) add({"gradient/" + p.name, "gradients", Region::kGradients, &p});
  }
  for (const Moment& moment : moments_of(plan_.recipe.optimizer)) {
    for (const Parameter& p : backwards) {
      if (p.is_trained()) add({moment.name_for(p), "optimizer_variables", moment.region, &p});
    }
  }
}

void TensorRecorder::run(Trainer& trainer, const Step& step, int64_t number) {
  const auto is_due = [&](const Collection& each) {
    return each.saves(number, plan_.data.sharding.rank);
  };
  if (std::ranges::none_of(capture_.collections, is_due)) {
    trainer.run(step);
    return;
  }
  const int64_t images = std::ssize(step.images.indices);
  const Program& program = trainer.program({images, step.training});
  Snapshot snapshot(plan_, trainer.memory(), number);
  for (const Source& source : sources_) {
    if (is_read_first(source.region)) snapshot.take(source, program, images);
  }
  trainer.run(step);
  for (const Source& source : sources_) {
    if (!is_read_first(source.region)) snapshot.take(source, program, images);
  }
  snapshot.write(capture_.folder);
}

}  // namespace trainbench
