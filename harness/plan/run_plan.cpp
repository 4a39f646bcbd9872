#include "harness/plan/run_plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/text/text.h"
#include "graph/compiler/fusion/fold.h"
#include "models/catalogue.h"

namespace trainbench {
namespace {

constexpr int64_t kEndless = int64_t{1} << 60;

Dataset open_data(const RunOptions& options, const Model& model, const Sharding& sharding,
                  int threads) {
  const DataOptions data{{model.image.h, model.image.w, model.image.c},
                         model.classes,
                         options.image_size,
                         options.classes,
                         options.seed,
                         threads,
                         options.skip_bad_images};
  if (lower(options.data) != "synthetic") return open_dataset(options.data, data);
  return synthetic_dataset(data, sharding.rank * sharding.batch, sharding.batch);
}

PixelFormat pixel_format(const Model& model, const Dataset& data) {
  if (data.has_float_pixels) return {DataType::kF32};
  PixelFormat format;
  for (size_t colour = 0; colour < model.mean.size(); ++colour) {
    format.scale.at(colour) = 1 / (255 * model.deviation.at(colour));
    format.shift.at(colour) = -model.mean.at(colour) / model.deviation.at(colour);
  }
  return format;
}

Optimizer choose_optimizer(const RunOptions& options, Optimizer optimizer) {
  const double weight_decay = options.weight_decay.value_or(traits(optimizer).weight_decay);
  for (const Optimizer& other : kOptimizers) {
    if (traits(other).name == options.optimizer && other.index() != optimizer.index())
      optimizer = other;
  }
  std::visit([&](auto& each) { each.weight_decay = static_cast<float>(weight_decay); }, optimizer);
  if (auto* sgd = std::get_if<Sgd>(&optimizer)) {
    sgd->momentum = static_cast<float>(options.momentum.value_or(sgd->momentum));
  } else if (options.momentum.value_or(0) != 0) {
    throw InputError("--momentum applies to sgd, but the optimizer is {}; add --optimizer sgd",
                     traits(optimizer).name);
  }
  return optimizer;
}

Schedule default_schedule(const RunOptions& options, const Device& device) {
  // A CPU step is bound by arithmetic, so redoing light passes buys memory cheaply.
  Schedule schedule{.recompute = !device.is_cuda};
  for (const Fusion fusion : {Fusion::kUnfused, Fusion::kKernels, Fusion::kSums, Fusion::kFull}) {
    if (options.fusion == name(fusion)) schedule.fusion = fusion;
  }
  if (options.no_fuse && !options.fusion.empty() && schedule.fusion != Fusion::kUnfused) {
    throw InputError("--no-fuse contradicts --fusion {}", options.fusion);
  }
  if (options.no_fuse) schedule.fusion = Fusion::kUnfused;
  if (schedule.fusion > Fusion::kKernels && device.precision != Precision::kFp16) {
    throw InputError("--fusion {} needs a GPU and --precision fp16", options.fusion);
  }
  return schedule;
}

RunOptions checked(RunOptions options) {
  const bool trains = options.mode == "train";
  const auto require = [](bool is_given, const char* option, bool is_met, const char* need) {
    if (is_given && !is_met) throw InputError("{} needs {}", option, need);
  };
  const bool saves = !options.checkpoint.empty();
  require(saves, "--checkpoint", trains, "--mode train");
  require(options.resume, "--resume", saves, "--checkpoint DIR");
  require(options.checkpoint_steps.has_value(), "--checkpoint-steps", saves, "--checkpoint DIR");
  require(options.target_accuracy.has_value(), "--target-accuracy", trains, "--mode train");
  require(options.label_smoothing > 0, "--label-smoothing", trains, "--mode train");
  require(!options.predictions.empty(), "--predictions",
          !trains && lower(options.data) != "synthetic", "--mode infer and --data PATH");
  require(!options.rate_drops.empty(), "--lr-drops",
          options.rate_schedule.empty() || options.rate_schedule == "step", "--lr-schedule step");
  if (options.target_accuracy && !options.epochs && !options.steps)
    options.epochs = find_model(options.model).epochs;
  return options;
}

}  // namespace

Job::Job(RunOptions run_options, const Device& device, const World& world)
    : options(checked(std::move(run_options))),
      model(find_model(options.model)),
      revision(device.is_cuda ? model.revisions.cuda : model.revisions.cpu),
      is_training(options.mode == "train"),
      capture(plan_capture(options.capture, is_training)),
      sharding{options.batch_size.value_or(device.is_cuda ? model.gpu_batch : model.cpu_batch),
               world.rank(), world.size()},
      data(open_data(options, model, sharding, device.threads)),
      task{{1, data.image.height, data.image.width, data.image.channels},
           data.classes,
           pixel_format(model, data),
           static_cast<float>(options.label_smoothing)},
      stored_network(model.build(task)),
      stored_layout(stored_network, device.layout()),
      network(is_training || default_schedule(options, device).fusion == Fusion::kUnfused
                  ? stored_network
                  : fold_norms(stored_network)),
      layout(network, device.layout()),
      compile{.batch = sharding.batch,
              .training = is_training,
              .type = device.type(),
              .optimizer = choose_optimizer(options, model.optimizer),
              .schedule = default_schedule(options, device),
              .allreduce_16bit = options.allreduce_16bit,
              .has_fixed_weights = !is_training,
              .first_loss_scale = initial_loss_scale(sharding.global_batch(), world.size())},
      timed_split(!is_training && data.evaluation ? data.evaluation.get() : data.train.get()) {
  if (options.allreduce_16bit && (device.comm != "nccl" || device.type() == DataType::kF32)) {
    throw InputError("--allreduce-16bit needs NCCL, and --precision fp16 or bf16");
  }
  if (timed_split == nullptr) {
    throw InputError("{}: has no training images; only --mode infer can use it", options.data);
  }
  if (options.target_accuracy && !evaluates())
    throw InputError("--target-accuracy needs evaluation images, and {} has none", options.data);
  epoch_size =
      options.epoch_size.value_or(data.is_synthetic ? model.epoch_size : timed_split->size());
  if (!data.is_synthetic && epoch_size > timed_split->size()) {
    throw InputError("--epoch-size is {}, but {} has only {} images", epoch_size, options.data,
                     timed_split->size());
  }
  if (has_epochs() && epoch_size < world.size()) {
    throw InputError("{}: {} is fewer than the {} ranks",
                     options.epoch_size ? "--epoch-size" : options.data,
                     count_of(epoch_size, "image"), world.size());
  }
}

Network Job::network_for(const Task& like) const {
  const Network whole = model.build(like);
  return layout.statistics_elements() < stored_layout.statistics_elements() ? fold_norms(whole)
                                                                            : whole;
}

std::optional<int64_t> Job::total_steps() const {
  if (!has_epochs() || (options.steps && !options.epochs)) return options.steps;
  const int64_t steps = options.epochs.value_or(1) * steps_per_epoch();
  return std::min(steps, options.steps.value_or(steps));
}

Sampler Job::timed_sampler() const {
  const bool shuffles = is_training && data.is_shuffled;
  return {sharding, data.is_synthetic ? 0 : timed_split->size(),
          has_epochs() ? epoch_size : kEndless,
          shuffles ? std::optional(options.seed) : std::nullopt};
}

Sampler Job::evaluation_sampler() const {
  return {sharding, data.evaluation->size(), data.evaluation->size(), std::nullopt};
}

void Job::describe(Record& record) const {
  Fields& workload = record.workload;
  workload["revision"] = revision;
  workload["model"] = model.name;
  workload["mode"] = options.mode;
  workload["batch_size"] = sharding.batch;
  workload["data"] = data.name;
  workload["image_size"] = data.image.height;
  if (data.image.width != data.image.height) workload["image_width"] = data.image.width;
  if (data.image.channels != model.image.c) workload["image_channels"] = data.image.channels;
  workload["classes"] = data.classes;
  if (is_training) workload["optimizer"] = traits(compile.optimizer).name;
  // A projected epoch time depends on the size too.
  if (has_epochs() || options.epoch_size) workload["epoch_size"] = epoch_size;
  if (options.label_smoothing > 0) workload["label_smoothing"] = options.label_smoothing;
  if (options.target_accuracy) workload["target_accuracy"] = *options.target_accuracy;
  record.settings["fuse"] = compile.schedule.fusion != Fusion::kUnfused;
  if (compile.schedule.fusion != Fusion::kUnfused && !options.fusion.empty()) {
    record.settings["fusion"] = options.fusion;
  }
  if (options.no_tune) record.settings["tune"] = false;
  if (options.allreduce_16bit) record.settings["allreduce_16bit"] = true;
  if (options.profiles()) record.settings["profile"] = true;
  if (capture) record.settings["capture"] = true;
}

Fields Job::fingerprint() const {
  Fields fields = recipe();
  fields.update({{"--steps", options.steps.value_or(0)},
                 {"--epochs", options.epochs.value_or(0)},
                 {"--warmup", options.warmup.value_or(-1)},
                 {"--checkpoint", !options.checkpoint.empty()},
                 {"--checkpoint-steps", options.checkpoint_steps.value_or(0)},
                 {"--skip-bad-images", options.skip_bad_images},
                 {"--predictions", !options.predictions.empty()}});
  return fields;
}

Fields Job::recipe() const {
  const auto or_default = [](const std::optional<double>& value) {
    return value ? Scalar(*value) : Scalar("default");
  };
  Strings drops;
  for (const int64_t drop : options.rate_drops) drops.push_back(std::to_string(drop));
  Fields fields{{"data checksum", data.digest},
                {"--seed", options.seed},
                {"--lr", or_default(options.learning_rate)},
                {"--lr-schedule", options.rate_schedule.empty() ? "step" : options.rate_schedule},
                {"--lr-drops", drops.empty() ? "default" : join(drops, ",")},
                {"--lr-warmup-epochs", or_default(options.rate_warm_up_epochs)},
                {"--label-smoothing", options.label_smoothing},
                {"--weight-decay", fmt::format("{}", traits(compile.optimizer).weight_decay)}};
  if (const auto* sgd = std::get_if<Sgd>(&compile.optimizer))
    fields["--momentum"] = fmt::format("{}", sgd->momentum);
  return fields;
}

}  // namespace trainbench
