// Keras 2 and 3: the progress bars of fit() and evaluate(), and the examples' closing lines.
#include <algorithm>

#include "results/logs/reader/reader.h"

namespace trainbench::logs {
namespace {

// fit() and evaluate() draw the same bar, so a bar's meaning depends on what came before it.
class KerasReader : public FormatReader {
 public:
  using FormatReader::FormatReader;

 protected:
  void take(Role role, const Captures& captures, const Line& line) override {
    if (role == Role::kCustom) {
      read_bar(captures, line);
      return;
    }
    if (role == Role::kProgress) {
      const double epoch = *captures.number("epoch");
      unfinished_bars_ = epoch == announced_ ? unfinished_bars_ + 1 : 1;
      announced_ = epoch;
      steps_.reset();
      tested_ = false;
    }
    FormatReader::take(role, captures, line);
    if (role == Role::kCloses) {
      planned_epochs_ = 0;  // EarlyStopping is silent by default.
      tested_ = tested_ || captures.number("eval_accuracy");
    }
    // A script that prints the loss of a classifier goes on to print its accuracy.
    if (role == Role::kFigures && !tested_) finished_ = finished_ && !has_accuracy();
  }

 private:
  [[nodiscard]] bool has_accuracy() const { return record.metrics.contains("train_accuracy"); }

  void read_bar(const Captures& captures, const Line& line) {
    // A single epoch is not announced, so only its validation tells it from an evaluation.
    if (!epoch_ && captures.number("eval_loss")) {
      unfinished_bars_ = 1;
      epoch_ = 1;
    }
    if (!epoch_ || tested_) return;
    const auto steps = captures.number("steps_in_epoch");
    const auto elapsed = captures.number("elapsed");
    // Keras 3 shows the time that remains, in the same place, until validation has ended.
    const bool may_be_remaining = elapsed == 0 && captures.find("_keras3") != nullptr;
    const bool is_last =
        elapsed && captures.number("step") >= steps &&
        (!may_be_remaining || captures.number("step_seconds").value_or(0) * *steps < 1);
    if (!steps_) steps_ = steps;
    if (!is_last) {
      finished_ = closed = false;
      provisional_ = false;
    } else if (steps == steps_ && (unfinished_bars_ > 0 || provisional_)) {
      evidence = std::max(evidence, Evidence::kScriptLines);
      if (first_line == 0) first_line = line.number;
      FormatReader::take(unfinished_bars_ > 0 ? Role::kEndsEpoch : Role::kFigures, captures, line);
      unfinished_bars_ = std::max(unfinished_bars_ - 1, 0);
      provisional_ = may_be_remaining && !line.has("val_");
    } else if (unfinished_bars_ == 0) {
      finished_ = true;
      // With as many steps as an epoch, it may have evaluated the training set.
      if (steps != steps_) read_evaluation(captures, line);
    }
  }

  void read_evaluation(const Captures& captures, const Line& line) {
    for (const auto& [theirs, ours] :
         {std::pair("train_loss", "eval_loss"), std::pair("train_accuracy", "eval_accuracy")}) {
      const auto value = captures.number(theirs);
      if (value) store({.slot = Slot::kMetric, .name = ours, .number = *value}, line);
    }
  }

  double announced_ = 0;
  int unfinished_bars_ = 0;      // One for each rank that announced the epoch.
  std::optional<double> steps_;  // Of the epoch's own bar.
  bool provisional_ = false;     // The epoch's last bar may be drawn once more.
  bool tested_ = false;
};

}  // namespace

Format keras_format() {
  using enum Role;
  using enum Evidence;
  const std::string count = R"(\b{step}/{steps_in_epoch} )";
  const std::string accuracy = "(?:(?:sparse_)?categorical_|binary_)?acc(?:uracy)?: ";
  const Strings figures{R"( {step_seconds:\d+[mu]?s}/(?:step|sample))", " - loss: {train_loss}",
                        " - " + accuracy + "{train_accuracy}", " - val_loss: {eval_loss}",
                        " - val_" + accuracy + "{eval_accuracy}"};
  return {.name = "keras",
          .closing = "Test accuracy",
          .own_reader = make_reader<KerasReader>,
          .rules = {
              {kCloses, kCommonLines, R"(test accuracy:\s*{eval_accuracy})",
               R"(test loss:\s*{eval_loss})"},
              {kFigures, kCommonLines, R"(test loss:\s*{eval_loss})"},
              {kCloses, kNone, R"(epoch \d+: early stopping)"},
              {kFails, kNone, "invalid loss, terminating training"},
              {kCustom, kNone, count + R"(\[[=>.]+\] - eta: )"},
              {kCustom, kNone, count + R"((?:\[=+\] )?- {elapsed:\d+}s\b)", figures},
              {kCustom, kNone, count + R"({_keras3:\xe2\x94\x81}\S* {elapsed:\d+}s )", figures},
              {kCustom, kNone, count + R"(\xe2\x94\x81)"},
              // Before TensorFlow 2, verbose=2 printed no count.
              {kCustom, kNone, R"(^\s*- {elapsed:\d+}s - )", figures},
              {kProgress, kHint, R"(epoch {epoch}/{planned_epochs:\d+}\s*$)"},
          }};
}

}  // namespace trainbench::logs
