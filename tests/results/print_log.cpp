// Prints a made-up two-epoch run for test_log_formats.py: print_log FORMAT ok|invalid.
#include "results/logs/log_printer.h"

int main(int argc, char** argv) try {
  using namespace trainbench;
  if (argc != 3) return 2;
  Record record{.started_at = 1772330400,
                .workload = {{"engine", "trainbench"},
                             {"revision", 1},
                             {"model", "mnist-cnn"},
                             {"device", "cpu"},
                             {"batch_size", 50},
                             {"nodes", 1},
                             {"ranks", 2}},
                .labels = {{"trap", "total images/sec: 1"}}};
  LogPrinter printer(argv[1]);
  printer.start(record, {.epochs = 2, .epoch_size = 2000});
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (int step = 10; step <= 20; step += 10) {
      printer.progress({.step = 20 * epoch + step,
                        .images_in_epoch = 100 * step,
                        .images_per_sec = 1000.0 + 20 * epoch + step,
                        .loss = 0.25});
    }
    printer.epoch_end(
        {.step = 20 * epoch + 20, .seconds = 2.0 - 0.5 * epoch, .loss = 0.25, .accuracy = 0.875});
    printer.evaluation({.loss = 0.125, .correct = 9800 + 112 * epoch, .total = 10000});
  }
  record.status = std::string(argv[2]) == "ok" ? Status::kOk : Status::kInvalid;
  record.metrics = {{"images_per_sec", 1024.5},
                    {"train_seconds", 3.5},
                    {"train_loss", 0.25},
                    {"eval_loss", 0.125},
                    {"eval_accuracy", 0.9912},
                    {"epochs", 2},
                    {"steps", 40}};
  printer.finish(record);
  return 0;
} catch (...) {
  return 3;
}
