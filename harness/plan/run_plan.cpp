#include "harness/plan/run_plan.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/compiler/fusion/fuse.h"

namespace trainbench {
namespace {

// A record leaves out what is usual, so that a new option does not start every series anew.
int only_if(bool is_recorded, FieldUse use) { return is_recorded ? use : kRanksOnly; }

}  // namespace

PlanFields DataPlan::fields(const Model& model) const {
  const auto& info = std::get<ImageInfo>(set.info);
  const ImageSize& image = info.size;
  return {{"batch_size", sharding.batch, kWorkload | kCheckpoint},
          {"ranks", sharding.ranks, kCheckpoint},
          {"data", set.name, kWorkload | kCheckpoint},
          {"image_size", image.height, kWorkload | kCheckpoint},
          {"image_width", image.width, only_if(image.width != image.height, kWorkload)},
          {"image_channels", image.channels, only_if(image.channels != model.image.c, kWorkload)},
          {"classes", info.classes, kWorkload | kCheckpoint},
          // A projected epoch time depends on the size too.
          {"epoch_size", epoch_size,
           only_if(has_epochs || is_epoch_size_given, kWorkload) | kCheckpoint},
          {"data checksum", set.digest, kCheckpoint},
          {"--skip-bad-images", skips_bad_images}};
}

PlanFields Length::fields() const {
  return {{"target_accuracy", target_accuracy, only_if(std::isfinite(target_accuracy), kWorkload)},
          {"--epochs", epochs},
          {"--steps", timed.is_fixed() ? timed.most : 0},
          {"--warmup", warm_up.is_fixed() ? warm_up.most : -1}};
}

PlanFields Recipe::fields(bool is_training) const {
  return {
      {"optimizer", traits(optimizer).name, only_if(is_training, kWorkload) | kCheckpoint},
      {"label_smoothing", label_smoothing, only_if(label_smoothing > 0, kWorkload)},
      {"--seed", seed, kCheckpoint},
      {"--lr", given_rate, kCheckpoint},
      {"--lr-schedule", kDecayNames.at(static_cast<size_t>(rate.decay)), kCheckpoint},
      {"--lr-drops", rate.drops.empty() ? "default" : fmt::format("{}", fmt::join(rate.drops, ",")),
       kCheckpoint},
      {"--lr-warmup-epochs", given_warm_up_epochs, kCheckpoint},
      {"--label-smoothing", label_smoothing, kCheckpoint},
      {"--weight-decay", fmt::format("{}", traits(optimizer).weight_decay), kCheckpoint},
      {"--momentum", fmt::format("{}", momentum), kCheckpoint}};
}

PlanFields Execution::fields() const {
  if (engine != EngineKind::kNative) {
    return {{"compile", compiles, kSettings},
            {"channels_last", channels_last, only_if(!channels_last, kSettings)},
            {"graph", replays_graphs, only_if(replays_graphs, kSettings)}};
  }
  const bool fuses = schedule.fusion != Fusion::kUnfused;
  return {{"precision", name(precision), kCheckpoint},
          {"fuse", fuses, kSettings},
          {"fusion", is_fusion_given ? name(schedule.fusion) : "default",
           only_if(fuses && is_fusion_given, kSettings)},
          {"tune", tunes, only_if(!tunes, kSettings)},
          {"allreduce_16bit", allreduce_16bit, only_if(allreduce_16bit, kSettings)},
          {"graph", replays_graphs, kSettings}};
}

// Paths may differ between ranks, but not whether a rank joins the collectives that each one needs.
PlanFields Artifacts::fields() const {
  return {{"profile", profiles(), only_if(profiles(), kSettings)},
          {"--trace", !trace.empty()},
          {"--checkpoint", !checkpoint.empty()},
          {"--checkpoint-steps", checkpoint_steps},
          {"--predictions", !predictions.empty()}};
}

Fields RunPlan::fields(FieldUse use) const {
  const PlanFields own{{"revision", revision, kWorkload},
                       {"model", model.name, kWorkload | kCheckpoint},
                       {"mode", is_training ? "train" : "infer", kWorkload},
                       {"capture", capture.has_value(), only_if(capture.has_value(), kSettings)}};
  Fields chosen;
  for (const PlanFields& part : {own, data.fields(model), recipe.fields(is_training),
                                 length.fields(), execution.fields(), files.fields()}) {
    for (const PlanField& field : part) {
      if ((field.uses & use) == use) chosen[field.name] = field.value;
    }
  }
  return chosen;
}

int64_t StepCount::at(double step_seconds) const {
  if (is_fixed()) return most;
  return std::clamp(static_cast<int64_t>(std::ceil(seconds / step_seconds)), fewest, most);
}

double RateSchedule::at(int64_t step) const {
  const auto done = static_cast<double>(step);
  const double rate = done + 1 < warm_up_steps ? peak * (done + 1) / warm_up_steps : peak;
  if (decay == Decay::kConstant || (decay == Decay::kCosine && done <= warm_up_steps)) return rate;
  if (decay == Decay::kCosine) {
    const double share = std::min(1.0, (done - warm_up_steps) / (cosine_steps - warm_up_steps));
    return rate * (1 + std::cos(std::numbers::pi * share)) / 2;
  }
  const int64_t epoch = step / epoch_steps;
  if (drops.empty()) return rate * model_decay(epoch);
  return rate * std::pow(0.1, std::ranges::count_if(drops, [&](int64_t e) { return epoch >= e; }));
}

std::string Artifacts::checkpoint_file() const {
  return checkpoint.empty() ? "" : std::filesystem::path(checkpoint) / "checkpoint.safetensors";
}

Network RunPlan::network_for(const Task& like) const {
  const Network whole = model.build(like);
  return is_training || execution.schedule.fusion == Fusion::kUnfused ? whole : fold_norms(whole);
}

CompileOptions RunPlan::compile_options() const {
  const Sharding& sharding = data.sharding;
  return {.batch = sharding.batch,
          .training = is_training,
          .type = storage_type(execution.precision),
          .optimizer = recipe.optimizer,
          .schedule = execution.schedule,
          .allreduce_16bit = execution.allreduce_16bit,
          .has_fixed_weights = !is_training,
          .first_loss_scale = initial_loss_scale(sharding.global_batch(), sharding.ranks)};
}

Sampler RunPlan::timed_sampler() const {
  constexpr int64_t kEndless = int64_t{1} << 60;
  return {data.sharding, data.set.is_synthetic ? 0 : data.timed_split->size(),
          data.has_epochs ? data.epoch_size : kEndless,
          is_training && data.set.is_shuffled ? std::optional(recipe.seed) : std::nullopt};
}

Sampler RunPlan::evaluation_sampler() const {
  const int64_t size = data.set.evaluation->size();
  return {data.sharding, size, size, std::nullopt};
}

}  // namespace trainbench
