// Readers for the logs of training scripts: MXNet's, PyTorch's example, Keras and Transformers.
#include "base/text/text.h"
#include "results/logs/format.h"

namespace trainbench {
namespace {

class MxnetFormat : public LogFormat {
 public:
  MxnetFormat() : LogFormat("mxnet", "Time cost") { repeats = true; }

  void read(const Line& line) override {
    if (line.has("start with arguments namespace(")) read_arguments(line);
    Scan scan = line.after("epoch[");
    if (!Scan(scan).skip("0123456789").expect("]")) return;
    const auto epoch = scan.count();
    if (!epoch) return;
    // Horovod's MXNet examples put several of these on one line.
    if (Scan speed = line.after("speed:")) {
      saw_progress(line);
      add_rate(speed.number(), line);
      if (line.has("=nan")) invalidate("non_finite_loss", line, "a training metric is nan");
    }
    if (const auto seconds = line.after("time cost=").number()) {
      saw_closing(line);
      add_epoch_seconds(seconds, line);
      set("epochs", static_cast<double>(*epoch + 1), line);
    }
    for (const auto& [theirs, ours] : {std::pair("train-accuracy=", "train_accuracy"),
                                       std::pair("validation-accuracy=", "eval_accuracy")}) {
      if (!line.has(theirs)) continue;
      saw(line);
      set_accuracy(ours, line.after(theirs), line);
    }
    set("train_loss", line.after("train-cross-entropy=").number(), line);
    set("eval_loss", line.after("validation-cross-entropy=").number(), line);
  }

 private:
  void read_arguments(const Line& line) {
    saw(line, Evidence::kHint);
    std::string network = line.after(" network='").until("'");
    if (network == "resnet") network += line.after(" num_layers=").until(",)");
    set_workload("model", network);
    set_workload("batch_size", line.after(" batch_size=").count());
    set_workload("epoch_size", line.after(" num_examples=").count());
    if (line.has("dtype='float16'")) set_workload("precision", "fp16");
    if (line.has("dtype='float32'")) set_workload("precision", "fp32");
  }
};

class PytorchFormat : public LogFormat {
 public:
  PytorchFormat() : LogFormat("pytorch", "Test set") { repeats = true; }

  void read(const Line& line) override {
    if (Scan train = line.after("train epoch:")) {
      saw_progress(line);
      if (const auto epoch = train.count()) epoch_ = static_cast<double>(*epoch);
      if (epoch_ == 0.0) counts_from_zero_ = true;
      set("train_loss", train.after("loss").skip(":=").number(), line);
    } else if (Scan test = line.after("test set:").expect("average loss:")) {
      saw(line);
      set("eval_loss", test.number(), line);
      const auto correct = test.after("accuracy:").number();
      // The bracket shows that the line is whole.
      const auto total = Scan(test).expect("/").number();
      if (!correct || !Scan(test).after(total ? "(" : "%")) return;
      saw_closing(line);
      set("eval_accuracy", *correct / total.value_or(100), line);
      if (epoch_) set("epochs", *epoch_ + (counts_from_zero_ ? 1 : 0), line);
    }
  }

 private:
  std::optional<double> epoch_;
  bool counts_from_zero_ = false;
};

class KerasFormat : public LogFormat {
 public:
  KerasFormat() : LogFormat("keras", "Test accuracy") {}

  void read(const Line& line) override {
    if (Scan accuracy = line.after("test accuracy:"); Scan(accuracy).number()) {
      saw_closing(line, Evidence::kCommonLines);
      set_accuracy("eval_accuracy", accuracy, line);
      set("epochs", epoch_, line);
    }
    if (const auto loss = line.after("test loss:").number()) {
      saw(line, Evidence::kCommonLines);
      set("eval_loss", loss, line);
    } else if (Scan start = line.after("epoch "); start && line.has("/")) {
      const auto epoch = parse_integer(start.until("/"));
      if (!epoch || !parse_integer(start.expect("/").until())) return;
      saw_progress(line, Evidence::kHint);
      epoch_ = static_cast<double>(*epoch);
    }
  }

 private:
  // evaluate() prints the same progress lines as fit(), so their figures are not taken.
  std::optional<double> epoch_;
};

class HuggingfaceFormat : public LogFormat {
 public:
  HuggingfaceFormat() : LogFormat("huggingface", "train_runtime") {}

  void read(const Line& line) override {
    if (line.has("***** running training") || line.has("{'loss':")) {
      saw_progress(line, Evidence::kHint);
      training_ = true;
    }
    if (line.has("train_")) read_training(line);
    if (line.has("eval_")) read_evaluation(line);
    if (line.has("epoch")) set("epochs", value_of(line, "epoch").number(), line);
  }

 private:
  // Both "name = 1.5" and "'name': 1.5", but not an argument such as "num_epoch=3".
  static Scan value_of(const Line& line, const std::string& name) {
    if (Scan quoted = line.after("'" + name + "':")) return quoted.skip(" '");
    const size_t at = line.lowered.find(name + " ");
    const bool joined = at > 0 && at != std::string_view::npos && line.lowered[at - 1] == '_';
    return line.after(name + " ").expect(joined ? "\n" : "=");
  }

  void read_training(const Line& line) {
    if (const auto seconds = value_of(line, "train_runtime").value(ValueKind::kSeconds)) {
      saw_closing(line);
      training_ = false;
      set("train_seconds", seconds, line);
    }
    set("train_loss", value_of(line, "train_loss").number(), line);
    set("images_per_sec", value_of(line, "train_samples_per_second").number(), line);
  }

  void read_evaluation(const Line& line) {
    const auto loss = value_of(line, "eval_loss").number();
    const Scan accuracy = value_of(line, "eval_accuracy");
    if (!loss && !Scan(accuracy).number()) return;
    saw(line);
    finished = !training_;  // A log may hold an evaluation alone.
    set("eval_loss", loss, line);
    set_accuracy("eval_accuracy", accuracy, line);
  }

  bool training_ = false;
};

}  // namespace

void add_training_formats(LogFormats& formats) {
  formats.push_back(std::make_unique<MxnetFormat>());
  formats.push_back(std::make_unique<PytorchFormat>());
  formats.push_back(std::make_unique<KerasFormat>());
  formats.push_back(std::make_unique<HuggingfaceFormat>());
}

}  // namespace trainbench
