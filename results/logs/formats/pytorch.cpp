// PyTorch's examples, and the training scripts of torchvision, timm, Lightning and DGL.
#include "results/logs/reader/reader.h"

namespace trainbench::logs {
namespace {

// Gives the accuracy as a count of a count.
class MnistExampleReader : public FormatReader {
 public:
  using FormatReader::FormatReader;

 protected:
  void take(Role role, const Captures& captures, const Line& line) override {
    // Hogwild's processes each go at their own pace, until the one test.
    if (captures.find("_pid") != nullptr && !record.metrics.contains("eval_loss")) runs.resume();
    FormatReader::take(role, captures, line);
    if (const auto correct = captures.number("_correct")) {
      const double accuracy = *correct / captures.number("_of").value_or(100);
      store({.slot = Slot::kMetric, .name = "eval_accuracy", .number = accuracy}, line);
    }
  }
};

class TorchvisionReader : public FormatReader {
 public:
  using FormatReader::FormatReader;

  void summarise(const Fields& stated) override {
    FormatReader::summarise(stated);
    Metrics& metrics = record.metrics;
    // img/s is rank 0's, and every rank takes the same steps with a batch of the same size.
    const Scalar* ranks = (stated.contains("ranks") ? stated : record.workload).find("ranks");
    if (ranks != nullptr && metrics.contains("images_per_sec")) {
      metrics["images_per_sec"] *= ranks->number().value_or(1);
    }
    // A resumed run's time covers only some of its epochs.
    if (metrics.contains("train_seconds") && metrics.contains("epoch_seconds") &&
        metrics["train_seconds"] < 0.9 * epoch_.value_or(0) * metrics["epoch_seconds"]) {
      metrics.erase("train_seconds");
    }
  }
};

// A run that is interrupted prints its best metric too, but not straight after an evaluation.
class TimmReader : public FormatReader {
 public:
  using FormatReader::FormatReader;

 protected:
  void take(Role role, const Captures& captures, const Line& line) override {
    if (role == Role::kProgress)
      evaluated_ = captures.number("_batch") >= captures.number("_last").value_or(1);
    if (role != Role::kCloses || evaluated_) FormatReader::take(role, captures, line);
  }

 private:
  bool evaluated_ = false;
};

// In a file, Rich draws its bar only once, after the closing line.
class LightningReader : public FormatReader {
 public:
  using FormatReader::FormatReader;

 protected:
  void take(Role role, const Captures& captures, const Line& line) override {
    const bool only_bar =
        role == Role::kRedraw && closed && !redraws_ && captures.find("_rich") != nullptr;
    redraws_ = redraws_ || (role == Role::kRedraw && !only_bar);
    if (only_bar) runs.advance(line, {.epoch = *captures.number("epochs")});
    FormatReader::take(only_bar ? Role::kFigures : role, captures, line);
  }

 private:
  bool redraws_ = false;
};

// These scripts print a meter's latest value, and then its mean over the epoch in brackets.
std::string meter_mean(const std::string& label, const std::string& placeholder) {
  return label + R"(\s+\S+ \(\s*)" + placeholder;
}

constexpr const char* kTopAccuracies =
    " +(?:acc|prec)@1 {eval_accuracy as percent} (?:acc|prec)@5 {eval_top5_accuracy as percent}";
constexpr const char* kTestAccuracy = R"(test acc(?:uracy)?[: ]\s*{eval_accuracy})";

}  // namespace

Format pytorch_format() {
  using enum Role;
  using enum Evidence;
  const std::string test = R"(test set:\s*average loss:\s*{eval_loss})";
  return {.name = "pytorch",
          .closing = "Test set",
          .own_reader = make_reader<MnistExampleReader>,
          .rules = {
              {kProgress, kOwnLines, R"(train epoch:\s*(?:{epoch}(?:\s*\[{step}/)?)?)",
               R"(loss[:=]*\s*{train_loss})", R"(^{_pid:\d+}\t)"},
              // The bracket or the sign shows that the line is whole.
              {kEndsEpoch, kOwnLines, test + R"(.*accuracy:\s*{_correct}\s*/\s*{_of}.*\()"},
              {kEndsEpoch, kOwnLines, test + R"(.*accuracy:\s*{_correct}.*%)"},
              {kFigures, kOwnLines, test},
          }};
}

Format pytorch_imagenet_format() {
  using enum Role;
  using enum Evidence;
  return {
      .name = "pytorch-imagenet",
      .closing = "* Acc@1",
      .rules = {
          {kProgress, kScriptLines,
           meter_mean(R"(epoch: \[{epoch as index}\]\[ *{step}/{steps_in_epoch}\]\s+time)",
                      "{step_seconds}"),
           R"(loss\s+{train_loss})", meter_mean("loss", "{train_loss}"),
           meter_mean("@1", "{train_accuracy as percent}")},
          {kProgress, kNone, R"(test: \[ *\d+/\d+\]\s+time )", "loss {eval_loss:-?(?:nan|inf)}"},
          {kEndsEpoch, kHint, R"(\*)" + std::string(kTopAccuracies)},
          {kHeader, kNone, "=> (?:creating|using pre-trained) model '{model:[^']*}"},
      }};
}

Format torchvision_format() {
  using enum Role;
  using enum Evidence;
  return {.name = "torchvision",
          .closing = "Training time",
          .own_reader = make_reader<TorchvisionReader>,
          .rules = {
              {kProgress, kScriptLines, R"(epoch: \[{epoch as index}\]\s+\[ *{step}/\d+\]\s+eta:)",
               "img/s: {rate}", meter_mean(" loss:", "{train_loss}"),
               meter_mean("acc1:", "{train_accuracy as percent}")},
              {kProgress, kScriptLines, R"(epoch: \[\d+\] total time: {epoch_seconds})"},
              {kEvaluates, kHint, "test:" + std::string(kTopAccuracies)},
              {kEvaluates, kNone, R"(\*)" + std::string(kTopAccuracies)},
              {kCloses, kNone, "training time {train_seconds}"},
              {kFails, kNone, "loss is -?(?:nan|inf), stopping training"},
              {kHeader, kNone, R"(namespace\()", "[ (]model='{model:[^']*}",
               R"([ (]batch_size={batch_size:\d+})", R"([ (]world_size={ranks:\d+})"},
          }};
}

Format timm_format() {
  using enum Role;
  using enum Evidence;
  return {.name = "timm",
          .closing = "*** Best metric",
          .own_reader = make_reader<TimmReader>,
          .rules = {
              {kProgress, kScriptLines,
               R"(train: {epoch as index} \[ *{step}/{steps_in_epoch} \( *\d+%\)\])",
               R"(loss:\s+{train_loss})", meter_mean("loss:", "{train_loss}"),
               R"(time: \S+, +{rate}/s +\({step_seconds})"},
              {kProgress, kNone, R"(test: \[ *{_batch}/{_last}\]\s+time: )",
               meter_mean("loss:", "{eval_loss}"), meter_mean("@1:", "{eval_accuracy as percent}"),
               meter_mean("@5:", "{eval_top5_accuracy as percent}")},
              {kCloses, kHint, R"(\*\*\* best metric: \S+ \(epoch \d+\))"},
              {kFigures, kNone, R"(scheduled epochs: {planned_epochs:\d+})"},
              {kHeader, kNone, R"(model {model:\S+} created, param count)"},
              {kHeader, kNone, R"(training in distributed mode.* total {ranks:\d+})"},
          }};
}

Format lightning_format() {
  using enum Role;
  using enum Evidence;
  const Strings figures{R"( (?:train[_/])?loss(?:_step)?(?:=|: ){train_loss})",
                        R"( train[_/]loss_epoch(?:=|: ){train_loss})",
                        R"( train[_/]acc(?:uracy)?(?:_epoch)?(?:=|: ){train_accuracy})",
                        R"( val(?:id)?[_/]loss(?:_epoch)?(?:=|: ){eval_loss})",
                        R"( val(?:id)?[_/]acc(?:uracy)?(?:_epoch)?(?:=|: ){eval_accuracy})"};
  // A bar that has just been reset has no rate, and still bears the last epoch's number.
  const std::string timing = R"( \[{elapsed:[\d:]+}(?:<[\d:?]+)?, +[\d.]+(?:it/s|s/it))";
  return {
      .name = "lightning",
      .closing = "`Trainer.fit` stopped",
      .replaces = "keras",
      .own_reader = make_reader<LightningReader>,
      .rules = {
          // The bar is drawn once more after this line.
          {kCloses, kScriptLines,
           "`trainer.fit` stopped: `max_(?:epochs|steps)=|signaling trainer to stop"},
          {kRedraw, kHint,
           R"(epoch {epochs as index}: 100%\|[^|]*\| {step}/{steps_in_epoch})" + timing, figures},
          // A data set of unknown length.
          {kRedraw, kHint, R"(epoch {epochs as index}: [ :|]*{step:[1-9]\d*}(?:it|/\?))" + timing,
           figures},
          {kRedraw, kHint, R"(epoch {in_epoch as index}: +\d+%\|[^|]*\| {step:[1-9]\d*}/\d+ \[)",
           R"(loss\w*={train_loss:-?(?:nan|inf)})"},
          // The bar that Rich draws, and the figures that it wraps.
          {kRedraw, kHint,
           R"(epoch {epochs as index}/\S+ +\S+ +{step}/\S+ +{elapsed:\d+:\d\d:\d\d} \S+ {_rich:0:00:00})",
           figures},
          {kFigures, kNone, R"(^ {20,}[\w/]+: \S+\s*$)", figures},
          {kFigures, kNone, R"(^\W*test[_/]acc(?:uracy)?(?:_epoch)?[^\w.]+{eval_accuracy})"},
          {kFigures, kNone, R"(^\W*test[_/]loss(?:_epoch)?[^\w.]+{eval_loss})"},
          {kFigures, kNone, kTestAccuracy},
          {kFails, kNone, "detected keyboardinterrupt"},
          {kHeader, kNone, R"(starting with {ranks:\d+} processes)"},
      }};
}

Format dgl_format() {
  using enum Role;
  using enum Evidence;
  return {.name = "dgl",
          .closing = "Test accuracy",
          .replaces = "keras",
          .rules = {
              {kProgress, kScriptLines, R"(epoch {epoch:\d\d\d\d+} \| )",
               R"(\| time(?:\(s\)|:) {mean_epoch_seconds})", R"(\| (?:train )?loss:? {train_loss})",
               R"(\| train ?acc(?:uracy)?:? {train_accuracy})"},
              {kCloses, kNone, kTestAccuracy, R"(test loss:? {eval_loss})"},
          }};
}

}  // namespace trainbench::logs
