// MLPerf's events, each of which is a line of JSON.
#include <algorithm>
#include <utility>

#include "base/formats/json.h"
#include "results/logs/reader/reader.h"

namespace trainbench::logs {
namespace {

// Every benchmark logs its target as eval_accuracy, whatever it measures. Stable Diffusion logs two
// scores by turns, so neither is kept.
std::string_view target_of(const std::string& benchmark) {
  for (const char* name : {"gpt3", "gpt_oss", "llama", "deepseek", "flux"}) {
    if (benchmark.starts_with(name)) return "eval_loss";
  }
  if (benchmark == "rnnt") return "word_error_rate";
  return benchmark == "stable_diffusion" ? "" : "eval_accuracy";
}

class MlperfReader : public FormatReader {
 public:
  using FormatReader::FormatReader;

  void summarise(const Fields& stated) override {
    FormatReader::summarise(stated);
    const Fields& workload = record.workload.contains("model") ? record.workload : stated;
    const std::string_view target = target_of(text_of(workload, "model"));
    const double* found = record.metrics.find("eval_accuracy");
    if (found == nullptr || target == "eval_accuracy") return;
    const double value = *found;
    record.metrics.erase("eval_accuracy");
    if (!target.empty()) record.metrics[target] = value;
  }

 protected:
  void take(Role /*role*/, const Captures& captures, const Line& line) override {
    std::optional<JsonFile> event;
    try {
      event.emplace("event", captures.text("_event"));
    } catch (const InputError&) {
      return;  // Ranks' lines do get mixed; run_stop is still needed.
    }
    read_event(event->values().front(), line);
  }

 private:
  static std::string text_at(const Json* object, std::string_view name) {
    const Json* member = object != nullptr ? object->find(name) : nullptr;
    return member != nullptr ? member->spelling() : "";
  }

  void put(Slot slot, std::string_view name, std::optional<double> number, const Line& line) {
    if (number) store({.slot = slot, .name = name, .number = *number}, line);
  }

  void read_event(const Json& event, const Line& line) {
    const std::string key = text_at(&event, "key");
    const double time = number_in(text_at(&event, "time_ms")).value_or(0) / 1000;
    if (!record.started_at && time > 0 && time < 1e11) record.started_at = time;
    if (key == "submission_benchmark") {
      store({.slot = Slot::kWorkloadText, .name = "model", .text = text_at(&event, "value")}, line);
    } else if (key == "eval_accuracy") {
      put(Slot::kMetric, key, number_in(text_at(&event, "value")), line);
    } else if (key == "tracked_stats") {
      put(Slot::kRate, "rate", number_in(text_at(event.find("value"), "throughput")), line);
      put(Slot::kMetric, "train_loss", number_in(text_at(event.find("value"), "train_loss")), line);
    } else if (key == "epoch_start") {
      epoch_start_ = time;
    } else if (key == "epoch_stop" && epoch_start_) {
      put(Slot::kEpochSeconds, "epoch time", time - *std::exchange(epoch_start_, {}), line);
      record.metrics["epochs"] += 1;
    } else if (key == "run_start") {
      FormatReader::take(Role::kOpens, {}, line);
      run_start_ = time;
    } else if (key == "run_stop") {
      read_stop(event.find("metadata"), time, line);
    }
    if (run_start_ && (key == "eval_accuracy" || key == "epoch_stop" || key == "tracked_stats")) {
      runs.advance(line, {.step = 0});
    }
  }

  void read_stop(const Json* metadata, double time, const Line& line) {
    FormatReader::take(Role::kCloses, {}, line);
    if (run_start_ && time != *run_start_)
      put(Slot::kMetric, "train_seconds", time - *run_start_, line);
    if (metadata == nullptr) return;
    put(Slot::kTotal, "total", number_in(text_at(metadata, "throughput")), line);
    const std::string status = text_at(metadata, "status");
    if (status != "success")
      invalidate("run_aborted", line, "run_stop has status " + quote(status));
  }

  std::optional<double> run_start_;
  std::optional<double> epoch_start_;
};

}  // namespace

Format mlperf_format() {
  return {.name = "mlperf",
          .closing = "run_stop",
          .own_reader = make_reader<MlperfReader>,
          .rules = {{Role::kCustom, Evidence::kCommonLines, R"(:::mllog +{_event:\S.*})"}}};
}

}  // namespace trainbench::logs
