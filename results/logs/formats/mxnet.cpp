// MXNet's Module.fit(), and the training scripts of GluonCV and GluonNLP.
#include "results/logs/reader/reader.h"

namespace trainbench::logs {
namespace {

// Scripts name their own metrics, so the loss is not known from the others.
constexpr const char* kAnyMetricIsNan = R"(={train_loss:-?(?:nan|inf)}\b)";

// A ResNet's name is in two of the arguments.
class MxnetReader : public FormatReader {
 public:
  using FormatReader::FormatReader;

 protected:
  void take(Role role, const Captures& captures, const Line& line) override {
    FormatReader::take(role, captures, line);
    if (captures.text("model") == "resnet") {
      record.workload["model"] = "resnet" + std::string(captures.text("_layers"));
    }
  }
};

}  // namespace

Format mxnet_format() {
  using enum Role;
  using enum Evidence;
  // Horovod's MXNet examples put several of these on one line.
  const Strings figures{R"(speed:\s*{rate})",
                        "train-accuracy={train_accuracy}",
                        "validation-accuracy={eval_accuracy}",
                        "train-cross-entropy={train_loss}",
                        "validation-cross-entropy={eval_loss}",
                        "speed:.*" + std::string(kAnyMetricIsNan)};
  return {.name = "mxnet",
          .closing = "Time cost",
          .own_reader = make_reader<MxnetReader>,
          .rules = {
              {kEndsEpoch, kOwnLines, R"(epoch\[{epoch as index}\].*time cost=\s*{epoch_seconds})",
               figures},
              {kProgress, kOwnLines,
               R"(epoch\[{in_epoch as index}\] batch ?\[(?:\d+-)?{step}\].*speed:\s*{rate})",
               kAnyMetricIsNan},
              {kProgress, kOwnLines, R"(epoch\[\d+\].*speed:)", figures},
              {kFigures, kOwnLines, R"(epoch\[\d+\].*(?:train|validation)-accuracy=)", figures},
              {kFigures, kNone, R"(epoch\[\d+\].*-cross-entropy=)", figures},
              {kFigures, kHint, R"(start with arguments namespace\()", " network='{model:[^']*}",
               R"([ (]batch_size={batch_size:\d+})", R"( num_examples={epoch_size:\d+})",
               "dtype='float16'{precision=fp16}", "dtype='float32'{precision=fp32}",
               R"( num_layers={_layers:\d+})", R"( num_epochs={planned_epochs:\d+})",
               "accuracy_threshold=0{planned_epochs=0}"},
          }};
}

Format gluoncv_format() {
  using enum Role;
  using enum Evidence;
  return {
      .name = "gluoncv",
      .closing = "validation",
      .replaces = "mxnet",
      .rules = {
          {kProgress, kHint, R"(epoch\[{in_epoch as index}\] batch \[{step}\]\s+speed: {rate})",
           kAnyMetricIsNan},
          {kProgress, kScriptLines,
           R"(\[epoch {in_epoch as index}\]\[batch {step}\].* speed: {rate} samples/sec)",
           kAnyMetricIsNan},
          {kProgress, kScriptLines, R"(\[epoch \d+\] training: \S+=)", " accuracy={train_accuracy}",
           " (?:err-top1|top1-err)={train_accuracy as error}", " loss={train_loss}",
           kAnyMetricIsNan},
          {kProgress, kScriptLines,
           R"(\[epoch \d+\] (?:speed: \S+ samples/sec\s+)?time cost: {epoch_seconds})"},
          {kEndsEpoch, kScriptLines,
           R"(\[epoch {epoch as index}\] validation: (?:err-top1|top1|accuracy)=)",
           "err-top1={eval_accuracy as error}", "err-top5={eval_top5_accuracy as error}",
           " (?:top1|accuracy)={eval_accuracy}", " top5={eval_top5_accuracy}"},
          // The detectors' scripts, which validate only now and then, and CIFAR-10's.
          {kEndsEpoch, kScriptLines, R"(\[epoch {epoch as index}\] training cost: {epoch_seconds})",
           kAnyMetricIsNan},
          {kEndsEpoch, kScriptLines,
           R"(\[epoch {epoch as index}\] train={train_accuracy} val={eval_accuracy} loss={train_loss} time: {epoch_seconds})"},
          {kHeader, kNone, R"(namespace\()", "[ (]model='{model:[^']*}",
           R"([ (]num_epochs={planned_epochs:\d+})"},
      }};
}

Format gluonnlp_format() {
  using enum Role;
  using enum Evidence;
  return {
      .name = "gluonnlp",
      .closing = "Time cost",
      .rules = {
          {kProgress, kScriptLines,
           R"(\[epoch {epoch} batch {step}/\d+\] (?:avg )?loss[= ]{train_loss})",
           "[:=,]accuracy:{train_accuracy}", " acc={train_accuracy}",
           "throughput {rate} samples/s"},
          // Neither the best epoch's repeated figures, nor an evaluation's time, which has a rate.
          {kFigures, kNone, R"(best model at epoch|time cost=\S+, throughput)"},
          {kFigures, kNone, "validation (?:metrics:(?:.*,)?)?accuracy: ?{eval_accuracy}"},
          {kEndsEpoch, kNone, R"(time cost={epoch_seconds}\s*$)"},
          // The language models' script, and the sentiment classifiers'.
          {kEndsEpoch, kScriptLines,
           R"(\[epoch {epoch}\] time cost {epoch_seconds} valid loss {eval_loss})"},
          {kEndsEpoch, kScriptLines, R"(\[epoch {epoch}\] train avg loss {train_loss})",
           "(?:valid|dev|test) acc {eval_accuracy}", "(?:valid|dev|test) avg loss {eval_loss}"},
          {kHeader, kNone, R"(namespace\()", R"([ (]epochs={planned_epochs:\d+})",
           R"((?:early_stop|training_steps)=\d{planned_epochs=0})"},
      }};
}

}  // namespace trainbench::logs
