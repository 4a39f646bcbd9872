// The Trainer of Transformers: its dictionaries, its tables of metrics, and its files of results.
#include <cmath>
#include <utility>

#include "base/error.h"
#include "results/logs/reader/reader.h"

namespace trainbench::logs {
namespace {

// The Trainer reports a diverged run and a resumed one as if they were sound.
class HuggingfaceReader : public FormatReader {
 public:
  using FormatReader::FormatReader;

  void summarise(const Fields& stated) override {
    FormatReader::summarise(stated);
    if (has_diverged()) {
      record.invalidate(
          "non_finite_loss",
          "the run diverged: it ends with a grad_norm that is not finite, or with the "
          "loss of 0 that the Trainer logs in place of NaN");
    }
    if (!record.metrics.contains("train_seconds")) return;
    // The table is in alphabetical order, so a cut may fall between the time and the rate.
    if (in_table_ && metric("train_loss") && !metric("images_per_sec")) finished_ = false;
    judge_resumption();
    // Most versions credit a run that stops early with all the samples that it planned.
    if (timed(planned_steps_) && metric("epochs").value_or(INFINITY) < planned_passes_ - 1.05) {
      record.metrics.erase("images_per_sec");
      record.warn("stopped_early",
                  "the Trainer's rate counts epochs that did not run, so it is left out");
    }
  }

 protected:
  void take(Role role, const Captures& captures, const Line& line) override {
    if (captures.find("_end_of_json") != nullptr && !std::exchange(in_json_, false)) return;
    FormatReader::take(role, captures, line);
    // An evaluation after training may print nothing, but a crash in it is the run's.
    if (role == Role::kCustom) closed = false;
    in_json_ = in_json_ || captures.find("_json") != nullptr;
    in_table_ = in_table_ || captures.find("_table") != nullptr;
    steps_per_second_ = captures.number("_steps_per_second").value_or(steps_per_second_);
    planned_steps_ = number_in(captures.text("_steps"), ValueKind::kCount).value_or(planned_steps_);
    planned_passes_ =
        number_in(captures.text("_epochs"), ValueKind::kCount).value_or(planned_passes_);
    if (losses_ == 0) bar_steps_ = captures.number("_bar").value_or(bar_steps_);
    if (captures.find("_state") != nullptr && evidence < Evidence::kOwnLines) {
      throw InputError("this is the Trainer's saved state; import its log or all_results.json");
    }
    if (role == Role::kResumes) resumed_at_ = captures.number("_resumed_at").value_or(1);
    if (const auto loss = captures.number("_loss")) read_step(*loss, captures, line);
  }

 private:
  static constexpr double kHealthyLoss = 0.05;  // No run falls from here to exactly 0 at once.

  void read_step(double loss, const Captures& captures, const Line& line) {
    if (!std::isfinite(loss))
      invalidate("non_finite_loss", line, fmt::format("the loss is {}", loss));
    const auto norm = captures.number("_grad_norm");
    bad_norms_ = std::isfinite(norm.value_or(0)) ? 0 : bad_norms_ + 1;
    zero_losses_ = loss == 0 ? zero_losses_ + 1 : 0;
    // A gradient shows that the 0 is real, and so does the "0.0000" of `run --log-format`.
    if (loss != 0 || (norm > 0 && bad_norms_ == 0) || captures.text("_loss").starts_with("0.00"))
      loss_before_zeros_ = loss;
    if (losses_ == 0) first_epoch_ = captures.number("epochs").value_or(0);
    last_epoch_ = captures.number("epochs").value_or(0);
    loss_sum_ += loss;
    ++losses_;
  }

  [[nodiscard]] std::optional<double> metric(std::string_view name) const {
    const double* value = record.metrics.find(name);
    return value != nullptr ? std::optional(*value) : std::nullopt;
  }

  // fp16 skips a step now and then, so one norm that is not finite proves nothing.
  [[nodiscard]] bool has_diverged() const {
    if (losses_ == 0) return steps_per_second_ > 0 && metric("train_loss") == 0;
    return bad_norms_ > 1 || (zero_losses_ > 0 && bad_norms_ > 0) ||
           (zero_losses_ > 1 && loss_before_zeros_ > kHealthyLoss);
  }

  // Whether the Trainer's rates are those of so many steps.
  [[nodiscard]] bool timed(double steps, double tolerance = 0.02) const {
    return std::abs(steps_per_second_ * *metric("train_seconds") - steps) < tolerance * steps;
  }

  // The share of the run before its first logged steps, less the rounding of their epochs.
  [[nodiscard]] double unseen_share() const {
    if (losses_ < 2 || last_epoch_ <= 0) return 0;
    const double interval = (last_epoch_ - first_epoch_) / (losses_ - 1);
    return (first_epoch_ - interval - 0.01) / last_epoch_;
  }

  // At its default verbosity the Trainer does not say that it resumed. But its losses then start
  // late, and most versions divide their sum by all the steps to get train_loss. The tail of a
  // whole run's log also starts late, with a train_loss above its losses.
  void judge_resumption() {
    const double unseen = unseen_share();
    const bool starts_late = unseen > 0.05 && steps_per_second_ > 0;
    const double planned = planned_steps_ > 0 ? planned_steps_ : bar_steps_;
    const double skipped = resumed_at_ == 0 && starts_late ? unseen * planned : resumed_at_;
    const double left = planned - skipped;
    if (skipped > 0 && left > 0 && timed(left, skipped / left / 4)) {
      record.metrics.erase("train_seconds");  // The rate is right, but the time is of a part.
    } else if (resumed_at_ > 0 || (starts_late && metric("train_loss").value_or(INFINITY) <
                                                      loss_sum_ / losses_ * (1 - unseen / 2))) {
      record.invalidate("resumed_run",
                        "the run was resumed, and the Trainer divided all of its samples by the "
                        "time of the last part");
    }
  }

  bool in_json_ = false;
  bool in_table_ = false;
  double planned_steps_ = 0;
  double planned_passes_ = 0;  // Not planned_epochs_, since a run may stop early.
  double bar_steps_ = 0;
  double resumed_at_ = 0;
  double steps_per_second_ = 0;
  int64_t bad_norms_ = 0;  // These two count the latest lines in a row.
  int64_t zero_losses_ = 0;
  double loss_before_zeros_ = INFINITY;
  double losses_ = 0;
  double loss_sum_ = 0;
  double first_epoch_ = 0;
  double last_epoch_ = 0;
};

}  // namespace

Format huggingface_format() {
  using enum Role;
  using enum Evidence;
  // "'name': 1.5", with the value in quotes since version 5, or "name = 1.5"; but not an argument
  // such as "num_epoch=3".
  const auto printed = [](const std::string& name) {
    return "(?:'" + name + R"(':|\b)" + name + R"( +=)\s*'?)";
  };
  const auto key = [&](const std::string& name) {
    return R"((?:")" + name + R"(":\s*|)" + printed(name) + ")";
  };
  const Strings figures{key("train_runtime") + "{train_seconds}",
                        key("train_loss") + "{train_loss}",
                        key("train_samples_per_second") + "{images_per_sec}",
                        key("train_steps_per_second") + "{_steps_per_second}",
                        key("eval_loss") + "{eval_loss}",
                        key("eval_accuracy") + "{eval_accuracy}",
                        key("epoch") + "{epochs}"};
  return {
      .name = "huggingface",
      .closing = "train_runtime",
      .own_reader = make_reader<HuggingfaceReader>,
      .rules = {
          {kProgress, kHint, R"(\{'loss':\s*'?{_loss})", printed("grad_norm") + "{_grad_norm}",
           printed("epoch") + "{epochs}"},
          {kCloses, kOwnLines, R"('train_runtime':\s*'?{train_seconds})", figures},
          {kCloses, kOwnLines, R"(\btrain_runtime +=\s*{train_seconds})", figures},
          {kEvaluates, kOwnLines, printed("eval_(?:loss|accuracy)") + "{_value}", figures},
          {kEvaluates, kNone, printed(R"(eval_\w+)")},
          {kOpens, kHint, R"(\*\*\*\*\* running training)"},
          {kCustom, kNone, R"(\*\*\*\*\* running (?:evaluation|prediction))"},
          {kProgress, kNone, R"(\*\*\*\*\* eval metrics)"},
          {kFigures, kHint, R"(\*\*\*\*\* {_table:train} metrics)"},
          {kHeader, kNone, R"(total optimization steps = {_steps:[\d,]+})"},
          {kHeader, kNone, R"(num epochs = {_epochs:[\d,]+})"},
          {kFigures, kNone, R"(^ *0%\| *\| 0/{_bar} \[)"},
          {kFigures, kHint, R"(^ *"{_state:log_history}": )"},
          {kResumes, kNone, "(?:continuing|resuming) training from .*global step {_resumed_at}"},
          {kResumes, kNone, "continuing training from (?:checkpoint, will|epoch)"},
          // all_results.json, on one line or many.
          {kCloses, kScriptLines, R"("(?:train|eval)_runtime":.*\}\s*$)", figures},
          {kProgress, kScriptLines, R"("(?:train|eval)_runtime":{_json:})", figures},
          {kCloses, kNone, R"(^\s*\}{_end_of_json:}\s*$)"},
          {kFigures, kNone, key(R"((?:train_\w+|eval_loss|eval_accuracy|epoch))"), figures},
      }};
}

}  // namespace trainbench::logs
