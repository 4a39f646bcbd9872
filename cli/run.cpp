// `trainbench run`: train or infer, measure, and write a record.
#include "harness/run.h"

#include "base/error.h"
#include "cli/commands.h"
#include "cli/measuring.h"
#include "cli/run_summary.h"
#include "datasets/dataset.h"
#include "models/model.h"
#include "results/console.h"

namespace trainbench {
namespace {

// These keep every size within 64 bits, and every pixel count within 32.
constexpr int64_t kMaxBatch = 1 << 20;
constexpr int64_t kMaxClasses = 1 << 20;
constexpr int64_t kMaxEpochs = 100000;
constexpr int64_t kMaxCount = 1000000000000;

void declare_work(Command& command, RunOptions& options) {
  command.text("MODEL", "MODEL", options.model, "resnet50, mnist-cnn or mnist-mlp");
  command.choice("--mode", options.mode, {"train", "infer"}, "infer is the forward pass alone");
  command.text("--data", "synthetic|PATH", options.data,
               "A data set's folder, or a safetensors batch; default synthetic");
  command.integer("--batch-size", options.batch_size, {1, kMaxBatch}, "Images a step on each rank");
  command.integer("--steps", options.steps, {1, kMaxCount},
                  "Timed steps; default: 30 s of synthetic data, or an epoch");
  command.integer("--epochs", options.epochs, {1, kMaxEpochs},
                  "With --steps too, the shorter wins");
  command.integer("--epoch-size", options.epoch_size, {1, kMaxCount},
                  "Images an epoch, over all ranks");
  command.integer("--warmup", options.warmup, {0, kMaxCount},
                  "Untimed steps first; default: about a second");
  command.integer("--image-size", options.image_size, {1, kMaxImageSide}, "Pixels a side");
  command.integer("--classes", options.classes, {1, kMaxClasses}, "Outputs of the last layer");
}

void declare_recipe(Command& command, RunOptions& options) {
  command.choice("--optimizer", options.optimizer, {"sgd", "adadelta"}, "Default: the model's own");
  command.real("--lr", options.learning_rate, {}, "The learning rate, with no scaling or warm-up");
  command.real("--momentum", options.momentum, {0, 1}, "For sgd");
  command.real("--weight-decay", options.weight_decay, {}, "Added to the gradient, as in PyTorch");
  command.integer("--seed", options.seed, {0, std::numeric_limits<int64_t>::max()},
                  "For weights, order, dropout and synthetic data; default 1");
  command.text("--weights", "FILE", options.weights, "Start from this safetensors state_dict");
  command.text("--save", "FILE", options.save, "Write the final state_dict there");
}

void declare_speed(Command& command, RunOptions& options) {
  command.flag("--no-fuse", options.no_fuse, "Run each layer as an op of its own");
  command.flag("--no-graph", options.no_graph,
               "Launch each kernel instead of replaying a CUDA graph");
  command.choice("--fusion", options.fusion, {"none", "kernels", "sums", "full"},
                 "Default: the fastest that the tuner finds");
  command.flag("--no-tune", options.no_tune,
               "Take cuDNN's first suggestions instead of timing them");
  command.text("--tuning-cache", "DIR|off", options.tuning_cache,
               "Default: ~/.cache/trainbench/tuning");
  command.flag("--allreduce-16bit", options.narrow_allreduce,
               "Sum gradients in the run's 16-bit type");
}

void declare_outputs(Command& command, RunOptions& options) {
  command.choice("--log-format", options.log_format, LogPrinter::formats(),
                 "Also print another benchmark's log lines");
  command.flag("--profile", options.profile, "Print the time of each op against its roofline");
  command.text("--trace", "FILE", options.trace, "Write a timeline of a few steps, for Perfetto");
  command.text("--rank-files", "DIR", options.rank_files, "Every rank writes rank-N there");
}

int run_and_judge(RunOptions options, const MeasuringOptions& measuring) {
  options.device.expects_gpu = measuring.names_gpu_image();
  std::FILE* results = measuring.results();
  LogPrinter log(is_secondary_rank() ? "" : options.log_format, results);
  return measuring.measure(
      {{"model", lower(options.model)}},
      [&](Session& session) {
        session.world.agree([&] {
          const Model model = find_model(options.model);
          session.journal.edit([&](Record& record) { record.workload["model"] = model.name; });
        });
        run(session, options, log, results);
      },
      [&](const Record& record) {
        log.finish(record);
        // A parser of the other format must find nothing but that format.
        print_output(summarise_run(record), options.log_format.empty() ? results : stderr);
      });
}

}  // namespace

Command run_command() {
  Command command("run", "Train or infer, measure, and write a record",
                  "mpirun -np 8 --bind-to none trainbench run resnet50 --thresholds quickstart "
                  "--output run.json");
  auto& options = command.state<RunOptions>();
  auto& measuring = command.state<MeasuringOptions>();
  declare_work(command, options);
  declare_device_options(command, options.device);
  declare_recipe(command, options);
  declare_speed(command, options);
  declare_outputs(command, options);
  measuring.declare(command);
  for (const std::string* path : {&options.data, &options.weights, &options.save, &options.trace})
    measuring.protect(*path);
  command.action = [&options, &measuring] { return run_and_judge(options, measuring); };
  return command;
}

}  // namespace trainbench
